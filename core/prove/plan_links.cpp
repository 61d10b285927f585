#include "core/prove/plan_links.h"

#include "core/base/text.h"
#include "core/match/evidence/steps.h"
#include "core/ops/op.h"
#include "core/prove/repair/way.h"
#include "core/recipe/format_recipe.h"

#include <algorithm>

namespace tensorgraft::proving {
namespace {

using matching::TensorLink;
using matching::TensorLinks;
using Made = std::vector<const PlannedTensor *>;

bool isReadInPart(const Dataflow &flow, ValueId value)
{
    const auto passes = [&](NodeId id) { return !flow.isActiveNode(id); };
    std::vector<NodeId> readers = flow.users[value];
    std::erase_if(readers, std::not_fn(passes));
    readers = flow.walk(readers, Dataflow::Direction::Downstream, flow.graph.nodes.size(), passes);
    readers.insert(readers.end(), flow.users[value].begin(), flow.users[value].end());
    return std::ranges::any_of(readers, [&](NodeId id) {
        return isOneOf(flow.node(id), {"embedding", "embedding_bag", "index", "index_select", "gather"}) ||
               cutsElements(flow.node(id));
    });
}

bool isLiteral(const OpStep &op)
{
    try {
        appliesTo(op, 0);
    } catch (const Error &) {
        return false;
    }
    return !runsOverMembers(op) && formatOp(op).find('<') == std::string::npos;
}

bool splits(const Rule &rule)
{
    return std::ranges::any_of(rule.ops,
                               [](const OpStep &op) { return findOp(op.name).arity == Op::Arity::Split; });
}

std::optional<TensorLink> linkOf(const Rule &rule, Made outputs, const Models &models)
{
    const Rooted &source = models.teacher.weights();
    const Rooted &target = models.student.weights();
    // Only the expressions number the parts.
    std::ranges::stable_sort(outputs, naturalLess, &PlannedTensor::expression);
    TensorLink link{.method = std::make_shared<LinkMethod>(LinkMethod{rule.ops})};
    if (!rule.doubt.empty())
        matching::ownMethod(link).doubts = {{Doubt::Kind::Inherited, rule.doubt}};
    for (const std::string &key : models.teacher.view.plainKeys(outputs[0]->sources)) {
        if (!source.findTensor(key))
            return std::nullopt;
        link.from.push_back(source.keyOf(*source.find(key)));
    }
    for (const PlannedTensor *planned : outputs) {
        const TensorPtr wanted = target.findTensor(planned->key);
        if (!wanted || !planned->tensor || planned->tensor->shape() != wanted->shape() ||
            !runsCanShow(rule.ops, models.student, models.student.firstTiedTo(planned->key)))
            return std::nullopt;
        link.to.push_back(target.keyOf(*target.find(planned->key)));
    }
    const bool isWhole = link.from.size() == std::max<std::size_t>(rule.from.size(), 1) &&
                         (rule.to.size() < 2 || link.to.size() == rule.to.size() || rule.ops.empty());
    return isWhole ? std::optional(link) : std::nullopt;
}

TensorLinks linksOf(const Recipe &recipe, const Plan &plan, const Models &models)
{
    const Rule copying;
    TensorLinks links;
    const auto add = [&](const Rule &rule, const Made &outputs) {
        if (std::optional<TensorLink> link = linkOf(rule, outputs, models))
            links.push_back(std::move(*link));
    };
    std::map<std::pair<int, std::vector<std::string>>, Made> parts;
    for (const PlannedTensor &planned : plan.tensors) {
        const Rule &rule = planned.rule < 0 ? copying : recipe.rules[planned.rule];
        if (planned.sources.empty() || planned.origin == PlannedTensor::Origin::Tied ||
            !std::ranges::all_of(rule.ops, isLiteral))
            continue;
        if (splits(rule))
            parts[{planned.rule, planned.sources}].push_back(&planned);
        else
            add(rule, {&planned});
    }
    for (const auto &[origin, outputs] : parts)
        add(recipe.rules[origin.first], outputs);
    return links;
}

} // namespace

bool isReadInPart(const Side &side, const std::string &weight)
{
    return side.uses.contains(weight) && std::ranges::any_of(side.uses.at(weight), [&](std::size_t stored) {
               return isReadInPart(side.flow, side.flow.graph.stored[stored].value);
           });
}

bool runsCanShow(const std::vector<OpStep> &ops, const Side &side, const std::string &weight)
{
    const auto makesUp = [](const OpStep &op) {
        const Op::Group group = findOp(op.name).group;
        return group == Op::Group::MakeValues || group == Op::Group::Adapt;
    };
    return ops.empty() || (std::ranges::none_of(ops, makesUp) && !isReadInPart(side, weight));
}

bool startFromPlan(const Recipe &recipe, const Plan &plan, const Models &models, TensorLinks &links)
{
    std::unordered_map<std::string_view, const TensorLink *> guessed;
    for (const TensorLink &link : links) {
        for (const std::string_view key : link.to)
            guessed.emplace(key, &link);
    }
    TensorLinks own;
    matching::KeySet filled;
    for (TensorLink &link : linksOf(recipe, plan, models)) {
        const TensorLink *guess = guessed.contains(link.to[0]) ? guessed.at(link.to[0]) : nullptr;
        if (guess && guess->from == link.from && guess->to == link.to &&
            matching::sameSteps(guess->method->ops, link.method->ops))
            continue;
        if (guess && guess->stackedNumber < 0 && guess->part < 0) {
            const Alternative other{Alternative::Kind::Keys,
                                    guess->method->ops,
                                    {guess->from.begin(), guess->from.end()},
                                    {guess->to.begin(), guess->to.end()}};
            matching::ownMethod(link).doubts.push_back(
                {Doubt::Kind::Rival, "auto-match links it otherwise", {other}});
        }
        filled.insert(link.to.begin(), link.to.end());
        own.push_back(std::move(link));
    }
    std::erase_if(links, [&](const TensorLink &link) {
        return std::ranges::any_of(link.to, [&](std::string_view key) { return filled.contains(key); });
    });
    links.insert(links.end(), own.begin(), own.end());
    return !own.empty();
}

} // namespace tensorgraft::proving
