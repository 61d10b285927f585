#include "core/prove/links.h"

#include "core/base/text.h"
#include "core/match/names/numbered_key.h"
#include "core/match/rules/generalise.h"
#include "core/match/rules/propose.h"
#include "core/ops/op.h"
#include "core/recipe/format_recipe.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>
#include <set>

namespace tensorgraft::proving {
namespace {

using matching::TensorLink;
using matching::TensorLinks;

/// One rule's worth: several keys where a split makes them.
struct Draft {
    JudgedWay how;
    std::vector<std::string> to;
};

std::int64_t integerOf(const OpStep &op, std::string_view name)
{
    return op.arguments.find(name) ? op.arguments.at(name).asInteger() : 0;
}

bool swapsEqualBlocks(const OpStep &op)
{
    return op.name == "swap_blocks" && op.when.empty() && op.arguments.find("order") &&
           !op.arguments.find("sizes");
}

bool undoes(const OpStep &op, OpStep before)
{
    if (before.when != op.when)
        return false;
    if (before.name == "rotary")
        before.arguments.set("to", before.arguments.at("to") == Value("halves") ? "interleaved" : "halves");
    else if (before.name.ends_with("interleave_qkv"))
        before.name = before.name.starts_with("de") ? "interleave_qkv" : "deinterleave_qkv";
    else
        return false;
    return matching::sameSteps({op}, {before});
}

/// What two ops in a row come to, where that is one op or none.
std::optional<Steps> asOne(OpStep first, const OpStep &second)
{
    if (first.when != second.when)
        return std::nullopt;
    if ((first.name == "exp" && second.name == "log") || (first.name == "negate" && second.name == "negate"))
        return Steps();
    if (first.name != second.name)
        return std::nullopt;
    if (first.name == "reshape")
        return Steps{second};
    if (first.name == "permute") {
        const Shape before = first.arguments.at("order").asIntegers();
        Shape order = second.arguments.at("order").asIntegers();
        std::ranges::for_each(order,
                              [&](std::int64_t &axis) { axis = before[resolveAxis(axis, before.size())]; });
        first.arguments.set("order", Value::listOf(order));
        return std::ranges::is_sorted(order) ? Steps() : Steps{first};
    }
    if (first.name != "scale")
        return std::nullopt;
    const double factor = first.arguments.at("factor").asNumber() * second.arguments.at("factor").asNumber();
    first.arguments.set("factor", factor);
    return std::abs(factor - 1) < 1e-12 ? Steps() : Steps{first};
}

/// The search arrives at an order step by step. A person would write it at once.
Way shortened(Way way, const WayMaker &maker)
{
    for (std::size_t at = 1; at < way.ops.size(); ++at) {
        const OpStep &op = way.ops[at];
        const OpStep &before = way.ops[at - 1];
        if (undoes(op, before)) {
            const auto first = way.ops.begin() + static_cast<std::ptrdiff_t>(at) - 1;
            way.ops.erase(first, first + 2);
            at = std::max<std::size_t>(at, 2) - 2;
            continue;
        }
        if (std::optional<Steps> both = asOne(before, op)) {
            const auto first = way.ops.begin() + static_cast<std::ptrdiff_t>(at) - 1;
            way.ops.insert(way.ops.erase(first, first + 2), both->begin(), both->end());
            at = std::max<std::size_t>(at, 2) - 2;
            continue;
        }
        if (!swapsEqualBlocks(op) || !before.when.empty() || integerOf(op, "dim") != integerOf(before, "dim"))
            continue;
        const Shape order = op.arguments.at("order").asIntegers();
        const auto reordered = [&](auto items) {
            const auto old = items;
            std::ranges::transform(order, items.begin(), [&](std::int64_t place) { return old[place]; });
            return items;
        };
        const Tensors parts =
            at == 1 && way.members == 1 ? maker.flowsOf({way.kind, way.from}, {}) : Tensors();
        if (swapsEqualBlocks(before) && before.arguments.at("order").asList().size() == order.size())
            way.ops[at - 1].arguments.set("order", reordered(before.arguments.at("order").asList()));
        else if (before.name == "concat" && parts.size() == order.size() &&
                 std::ranges::count(parts, parts[0]->shape(), &Tensor::shape) == std::ssize(parts))
            way.from = reordered(way.from);
        else
            continue;
        way.ops.erase(way.ops.begin() + static_cast<std::ptrdiff_t>(at--));
    }
    std::erase_if(way.ops, [](const OpStep &op) {
        return swapsEqualBlocks(op) && std::ranges::is_sorted(op.arguments.at("order").asIntegers());
    });
    return way;
}

/// The position of the slice that takes a part, or the number of ops.
std::size_t sliceIn(const Way &way)
{
    const auto found = std::ranges::find_if(way.ops, [](const OpStep &op) {
        return op.name == "slice" && op.when.empty() && op.arguments.find("stop") &&
               !op.arguments.find("step");
    });
    const bool staysApart = std::all_of(found, way.ops.end(), [](const OpStep &op) {
        return findOp(op.name).arity == Op::Arity::Each || runsOverMembers(op);
    });
    return staysApart ? found - way.ops.begin() : way.ops.size();
}

Way before(Way way, std::size_t op)
{
    way.ops.resize(op);
    return way;
}

/// One split in the place of slices that tile their axis. None unless the ops after them can share a rule.
std::optional<Draft> asSplit(std::vector<Draft> slices, const WayMaker &maker)
{
    const std::size_t at = sliceIn(slices[0].how.way);
    const auto sliceOf = [&](const Draft &draft) -> const OpStep & { return draft.how.way.ops[at]; };
    std::ranges::sort(slices, {}, [&](const Draft &draft) { return integerOf(sliceOf(draft), "start"); });
    Draft split{slices[0].how};
    Steps &ops = split.how.way.ops;
    ops.resize(at);
    const Shape shape = maker.flowsOf(split.how.way, {})[0]->shape();
    const std::int64_t dim = integerOf(sliceOf(slices[0]), "dim");
    Shape sizes;
    std::vector<Steps> rests;
    for (const Draft &slice : slices) {
        if (integerOf(sliceOf(slice), "start") != std::reduce(sizes.begin(), sizes.end()))
            return std::nullopt;
        sizes.push_back(integerOf(sliceOf(slice), "stop") - integerOf(sliceOf(slice), "start"));
        rests.emplace_back(slice.how.way.ops.begin() + static_cast<std::ptrdiff_t>(at) + 1,
                           slice.how.way.ops.end());
        split.to.push_back(slice.to[0]);
        if (!slice.how.doubts.empty()) {
            split.how.doubts = slice.how.doubts;
            split.how.evidence = slice.how.evidence;
        }
    }
    if (std::reduce(sizes.begin(), sizes.end()) != shape[resolveAxis(dim, shape.size())])
        return std::nullopt;
    ops.push_back(step("split", {{"dim", dim}}));
    if (std::ranges::count(sizes, sizes[0]) < std::ssize(sizes))
        ops.back().arguments.set("sizes", Value::listOf(sizes));
    const auto allStartAlike = [&] {
        return std::ranges::all_of(rests, [&](const Steps &rest) {
            return !rest.empty() && !rests[0].empty() && matching::sameSteps({rest[0]}, {rests[0][0]});
        });
    };
    while (allStartAlike()) {
        ops.push_back(rests[0][0]);
        std::ranges::for_each(rests, [](Steps &rest) { rest.erase(rest.begin()); });
    }
    const std::size_t shared = ops.size();
    for (std::size_t part = 0; part < rests.size(); ++part) {
        for (const OpStep &op : rests[part]) {
            if (runsOverMembers(op))
                return std::nullopt;
            const bool repeats = rests[part].size() == 1 && ops.size() > shared &&
                                 ops.back().name == op.name && ops.back().arguments == op.arguments;
            (repeats ? ops.back() : ops.emplace_back(op)).when +=
                fmt::format("{}part == {}", repeats ? " or " : "", part);
        }
    }
    return split;
}

std::vector<Draft> draftsOf(const JudgedWays &ways, const WayMaker &maker, const Rooted &target)
{
    std::vector<std::vector<Draft>> groups;
    std::map<std::string, std::size_t> bySlicedTensor;
    for (const Item *item : target.items()) {
        const auto found = ways.find(std::string(target.keyOf(*item)));
        if (found == ways.end() || found->second.way.kind != Way::Kind::Link)
            continue;
        Draft draft{found->second, {found->first}};
        const Way &way = draft.how.way = shortened(draft.how.way, maker);
        const std::size_t at = sliceIn(way);
        const std::size_t group = at == way.ops.size()
                                      ? groups.size()
                                      : bySlicedTensor
                                            .try_emplace(before(way, at).signature() +
                                                             std::to_string(integerOf(way.ops[at], "dim")),
                                                         groups.size())
                                            .first->second;
        groups.resize(std::max(groups.size(), group + 1));
        groups[group].push_back(std::move(draft));
    }
    std::vector<Draft> drafts;
    for (std::vector<Draft> &group : groups) {
        if (std::optional<Draft> split = group.size() > 1 ? asSplit(group, maker) : std::nullopt)
            drafts.push_back(std::move(*split));
        else
            std::ranges::move(group, std::back_inserter(drafts));
    }
    return drafts;
}

std::string describe(const Steps &ops)
{
    std::vector<std::string> names;
    for (const OpStep &op : ops) {
        if (std::ranges::count(names, op.name) == 0)
            names.push_back(op.name);
    }
    return joinText(names, ", ");
}

/// Equal for the parts of one unstack.
std::string ruleOf(const Draft &draft)
{
    Way whole = draft.how.way;
    whole.part = -1;
    return whole.signature() +
           (draft.how.way.part < 0 ? draft.to[0] : matching::NumberedKey(draft.to[0]).skeleton);
}

TensorLinks linksOf(const std::vector<Draft> &drafts, const Rooted &source, const Rooted &target)
{
    // Of the rules that read a tensor, only one may take it. The parts of an unstack share their rule.
    std::map<std::string, std::string> takers;
    TensorLinks links;
    for (const Draft &draft : drafts) {
        const Way &way = draft.how.way;
        const std::string rule = ruleOf(draft);
        const bool takes = std::ranges::all_of(way.from, [&](const std::string &key) {
            return !takers.contains(key) || takers.at(key) == rule;
        });
        for (const std::string &key : takes ? way.from : std::vector<std::string>())
            takers[key] = rule;
        const auto method = std::make_shared<LinkMethod>(
            LinkMethod{way.ops, describe(way.ops), draft.how.evidence, draft.how.doubts, !takes});
        // The matcher's other orders were of the parts of a rule that has since been taken apart.
        for (Doubt &doubt : method->doubts)
            std::erase_if(doubt.alternatives, [&](const Alternative &other) {
                return !other.order.empty() &&
                       other.order.size() != std::max(way.from.size() / way.members, draft.to.size());
            });
        const std::size_t each = way.from.size() / way.members;
        for (std::size_t first = 0; first < way.from.size(); first += each) {
            TensorLink &link = links.emplace_back(TensorLink{.method = method, .part = way.part});
            for (const std::string &key : std::span(way.from).subspan(first, each))
                link.from.push_back(source.keyOf(*source.find(key)));
            for (const std::string &key : draft.to)
                link.to.push_back(target.keyOf(*target.find(key)));
            if (way.members > 1)
                link.stackedNumber = matching::differingNumber(way.from[0], way.from[each]);
        }
    }
    return links;
}

/// No rule makes only some parts of an unstack, so each of those takes a slice.
std::vector<Draft> withoutPartialUnstacks(std::vector<Draft> drafts, const WayMaker &maker)
{
    std::map<std::string, std::set<std::int64_t>> used;
    for (const Draft &draft : drafts)
        used[ruleOf(draft)].insert(draft.how.way.part);
    const auto isPartial = [&](const Draft &draft) {
        Way next = draft.how.way;
        next.part = std::ssize(used[ruleOf(draft)]);
        try {
            return !maker
                        .flowsOf(before(next, std::ranges::find_if(next.ops, runsOverMembers) -
                                                  next.ops.begin() + 1),
                                 {})
                        .empty();
        } catch (const Error &) {
            return false;
        }
    };
    std::erase_if(drafts, [&](const Draft &draft) {
        return draft.how.way.part >= 0 && isPartial(draft) &&
               (draft.to.size() > 1 || draft.how.way.from.size() > 1);
    });
    for (Draft &draft : drafts) {
        if (draft.how.way.part < 0 || !isPartial(draft))
            continue;
        const Term term =
            maker.termOf(draft.how.way, maker.models.student.weights().findTensor(draft.to[0])->shape());
        draft.how.way = {.from = term.from, .ops = term.ops};
    }
    return drafts;
}

/// The rules for tensors that have no source.
std::vector<Suggestion> fillersOf(const JudgedWays &ways, const Rooted &target, const Context &context)
{
    std::array<TensorLinks, 2> byKind;
    for (const auto &[key, how] : ways) {
        if (how.way.kind != Way::Kind::Link)
            byKind[how.way.kind == Way::Kind::Fill ? 1 : 0].push_back(
                {{target.keyOf(*target.find(key))},
                 {},
                 std::make_shared<LinkMethod>(LinkMethod{how.way.ops, {}, how.evidence, how.doubts})});
    }
    std::vector<Suggestion> fillers;
    for (const TensorLinks &links : byKind) {
        const bool keeps = &links == byKind.data();
        for (matching::GeneralRule &general :
             matching::generalise(links, matching::keysOf(target), matching::Generality::Exact, context)) {
            const LinkMethod &method = *links[general.links[0]].method;
            const std::string reason = !method.isSure() ? describe(method.doubts)
                                       : keeps          ? "the target has these of its own"
                                                        : "the source does without these";
            general.rule.kind = keeps ? Rule::Kind::Keep : Rule::Kind::Init;
            if (method.isSure())
                general.rule.comment = "T" + reason.substr(1) + ".";
            fillers.push_back({std::move(general.rule), reason, method.doubts});
        }
    }
    return fillers;
}

} // namespace

MatchResult rulesFor(const JudgedWays &ways, const WayMaker &maker, const Rooted &target,
                     const matching::Findings &findings)
{
    const Rooted &source = maker.models.teacher.weights();
    const Context &context = maker.models.context;
    matching::Findings own{
        linksOf(withoutPartialUnstacks(draftsOf(ways, maker, target), maker), source, target),
        {},
        findings.newHead};

    matching::Taken taken;
    taken.add(own.links);
    std::unordered_set<const Tensor *> used;
    for (const std::string_view key : taken.sources)
        used.insert(source.findTensor(key).get());
    for (const Item *item : source.items()) {
        if (item->isTensor() &&
            (used.contains(item->tensor().get()) || findings.duplicates.contains(source.keyOf(*item))))
            own.duplicates.insert(source.keyOf(*item));
    }
    std::vector<std::string> sourceless;
    for (const auto &[key, how] : ways) {
        if (how.way.kind != Way::Kind::Link && taken.targets.insert(target.keyOf(*target.find(key))).second)
            sourceless.push_back(key);
    }
    MatchResult result =
        matching::propose(source, target, own, taken, matching::Placement::Together, context).result;
    std::ranges::move(fillersOf(ways, target, context), std::back_inserter(result.suggestions));
    std::ranges::move(sourceless, std::back_inserter(result.missing));
    return result;
}

} // namespace tensorgraft::proving
