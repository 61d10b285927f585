#include "core/match/rules/propose.h"

#include "core/match/rules/generalise.h"
#include "core/recipe/format_recipe.h"

namespace tensorgraft::matching {
namespace {

std::string reasonOf(const Method &method)
{
    const std::string &reason = method.doubt.empty() ? method.reason : method.doubt;
    return method.what.empty() ? reason : reason + "; " + method.what;
}

Suggestion suggestionOf(GeneralRule general, const TensorLinks &links)
{
    const Method &first = *links[general.links.front()].method;
    Suggestion suggestion{std::move(general.rule), first.doubt.empty(), reasonOf(first)};
    std::unordered_map<std::string_view, std::size_t> stacks;
    for (const std::size_t index : general.links) {
        const TensorLink &link = links[index];
        for (const std::string_view key : link.to) {
            std::size_t position = suggestion.links.size();
            if (link.stackedNumber >= 0)
                position = stacks.try_emplace(key, position).first->second;
            if (position == suggestion.links.size())
                suggestion.links.push_back({{}, std::string(key), suggestion.sure, reasonOf(*link.method)});
            std::vector<std::string> &from = suggestion.links[position].from;
            from.insert(from.end(), link.from.begin(), link.from.end());
        }
    }
    return suggestion;
}

/// Rules of another kind than a move, for keys among `all`.
void addRules(MatchResult &result, Rule::Kind kind, const Keys &keys, const Rooted &all,
              Generality generality, const std::string &reason, const Steps &ops = {})
{
    if (keys.empty())
        return;
    const auto method = std::make_shared<Method>(Method{ops});
    TensorLinks links;
    for (const std::string_view key : keys)
        links.push_back({{key}, {}, method});
    Suggestion suggestion{{.kind = kind, .ops = ops, .comment = reason + "."}, false, reason};
    suggestion.reason.front() = static_cast<char>(std::tolower(reason.front()));
    for (const GeneralRule &general :
         generalise(links, keysOf(all), std::min(generality, Generality::Exact))) {
        if (general.rule.when.empty()) {
            suggestion.rule.from.push_back(general.rule.from.front());
        } else {
            Suggestion &own = result.suggestions.emplace_back(suggestion);
            own.rule.from = general.rule.from;
            own.rule.when = general.rule.when;
        }
    }
    if (!suggestion.rule.from.empty())
        result.suggestions.push_back(std::move(suggestion));
}

Keys untaken(const Rooted &rooted, const std::unordered_set<std::string_view> &taken)
{
    Keys keys;
    for (const Item *item : rooted.items()) {
        if (taken.size() < rooted.items().size() && item->isTensor() && !taken.contains(rooted.keyOf(*item)))
            keys.push_back(rooted.keyOf(*item));
    }
    return keys;
}

bool isDerived(std::string_view key)
{
    return hasWord(vocabulary().derived, lastSegment(key));
}

/// Fills what plainly has no source. Anything else stays a problem, so that no conversion leaves a layer
/// untrained without a word.
void addFillers(MatchResult &result, const Rooted &target, Keys missing, const Findings &findings,
                bool sourceIsUsedUp, Generality generality)
{
    const auto extract = [&](const auto &wanted) {
        Keys keys;
        std::ranges::copy_if(missing, std::back_inserter(keys), wanted);
        std::erase_if(missing, wanted);
        return keys;
    };
    const auto hasData = [&](std::string_view key) { return target.findTensor(key)->hasData(); };
    const auto isHead = [&](std::string_view key) { return std::ranges::count(findings.newHead, key) > 0; };
    const auto isCounter = [](std::string_view key) {
        const auto leaf = vocabulary().leaves.find(lastSegment(key));
        return leaf != vocabulary().leaves.end() && leaf->second.role == Role::Counter;
    };
    const auto add = [&](Rule::Kind kind, const auto &wanted, const std::string &reason,
                         const Steps &ops = {}) {
        addRules(result, kind, extract(wanted), target, generality, reason, ops);
    };
    add(
        Rule::Kind::Keep, [&](auto key) { return isDerived(key) && hasData(key); },
        "The target computes these buffers itself");
    add(Rule::Kind::Init, isCounter, "The source does not count batches", {step("fill", {{"value", 0}})});
    const std::string newHead = "A new head, which needs training";
    add(Rule::Kind::Keep, [&](auto key) { return isHead(key) && hasData(key); }, newHead);
    add(Rule::Kind::Init, isHead, newHead);
    if (sourceIsUsedUp && !findings.links.empty())
        add(Rule::Kind::Keep, hasData,
            "Only the target has these, so they stay as they are and may need training");
}

MatchResult resultOf(const Rooted &source, const Rooted &target, const Findings &findings, const Taken &taken,
                     Generality generality)
{
    const Keys unused = untaken(source, taken.sources);
    const Keys missing = untaken(target, taken.targets);
    MatchResult result{.missing = {missing.begin(), missing.end()},
                       .unused = {unused.begin(), unused.end()},
                       .mismatches = findings.mismatches};
    // Before the rest, which would take them along.
    addRules(result, Rule::Kind::Drop, unused, source, generality, "The target has no place for these");
    for (GeneralRule &general : generalise(findings.links, keysOf(source), generality))
        result.suggestions.push_back(suggestionOf(std::move(general), findings.links));
    addFillers(result, target, missing, findings, std::ranges::all_of(unused, isDerived), generality);
    return result;
}

/// The target keys whose links the plan does not make; the empty key stands for any other fault.
std::unordered_set<std::string> faultsOf(const MatchResult &result, const Plan &plan, const Rooted &target)
{
    std::unordered_set<std::string> faults;
    std::ptrdiff_t count = 0;
    for (const Suggestion &suggestion : result.suggestions) {
        for (const FoundLink &link : suggestion.links) {
            ++count;
            const PlannedTensor *planned = plan.find(link.to);
            if (!planned || planned->origin != PlannedTensor::Origin::Rule || !planned->tensor ||
                planned->tensor->shape() != target.findTensor(link.to)->shape() ||
                !std::ranges::is_permutation(planned->sources, link.from))
                faults.insert(link.to);
        }
    }
    const auto isOwnFault = [](const Diagnostic &diagnostic) {
        return diagnostic.severity == Diagnostic::Severity::Problem && diagnostic.kind == "two_writers";
    };
    if (std::ranges::count(plan.tensors, PlannedTensor::Origin::Rule, &PlannedTensor::origin) != count ||
        std::ranges::any_of(plan.diagnostics, isOwnFault))
        faults.insert("");
    return faults;
}

} // namespace

Recipe recipeOf(const MatchResult &result, const Rooted &source, const Rooted &target)
{
    Recipe recipe{.unmatched = Recipe::Unmatched::Error};
    const auto rootsOf = [](const Rooted &rooted) {
        if (rooted.root() != wholeFile)
            return Words{rooted.root(), std::string(wholeFile)};
        return detectRoot(*rooted.checkpoint()).root == wholeFile ? Words() : Words{rooted.root()};
    };
    recipe.sourceRoots = rootsOf(source);
    recipe.targetRoots = rootsOf(target);
    for (const Suggestion &suggestion : result.suggestions)
        recipe.rules.push_back(suggestion.rule);
    return recipe;
}

Proposal propose(const Rooted &source, const Rooted &target, const Findings &findings, const Taken &taken,
                 bool standAlone, const Context &context)
{
    const bool hasValues = !std::ranges::all_of(source.items(), &Item::isTensor);
    std::unordered_set<std::string> faults;
    for (const Generality generality : {Generality::WithRest, Generality::Exact, Generality::None}) {
        if (generality == Generality::WithRest && (standAlone || hasValues))
            continue;
        context.throwIfStopped();
        Proposal proposal{resultOf(source, target, findings, taken, generality)};
        context.throwIfStopped();
        proposal.plan =
            makePlan({.recipe = parseRecipe(formatRecipe(recipeOf(proposal.result, source, target))),
                      .sources = {{source.checkpoint()}},
                      .sourceRoot = source.root()});
        faults = faultsOf(proposal.result, *proposal.plan, target);
        if (faults.empty())
            return proposal;
    }
    // What no rule can make, such as a transpose of packed four-bit values, is missing.
    Findings fewer = findings;
    const auto isFaulty = [&](const TensorLink &link) {
        return std::ranges::any_of(link.to,
                                   [&](std::string_view key) { return faults.contains(std::string(key)); });
    };
    Taken kept = taken;
    for (const TensorLink &link : findings.links) {
        if (!isFaulty(link))
            continue;
        std::ranges::for_each(link.from, [&](std::string_view key) { kept.sources.erase(key); });
        std::ranges::for_each(link.to, [&](std::string_view key) { kept.targets.erase(key); });
    }
    if (std::erase_if(fewer.links, isFaulty) == 0)
        throw Error("the links that were found cannot be written as a recipe");
    kept.add(fewer.links);
    return propose(source, target, fewer, kept, standAlone, context);
}

} // namespace tensorgraft::matching
