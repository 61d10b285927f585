#include "core/jobs/plain_match.h"

#include "core/base/text.h"
#include "core/model/model.h"
#include "core/model/plain_pair.h"

#include <fmt/core.h>

#include <map>
#include <utility>

namespace tensorgraft::jobs {
namespace {

Plan withPlainKeys(const Plan &guide, const PlainPair &views)
{
    Plan plain = guide;
    for (PlannedTensor &planned : plain.tensors) {
        planned.key = views.target.plainKeys({planned.key}).front();
        planned.sources = views.source.plainKeys(planned.sources);
    }
    plain.dropped = views.source.plainKeys(guide.dropped);
    return plain;
}

void useStoredKeys(MatchResult &result, const PlainPair &views)
{
    for (Suggestion &suggestion : result.suggestions) {
        for (const FoundLink &link : std::exchange(suggestion.links, {})) {
            for (std::string &to : views.target.storedKeys({link.to}))
                suggestion.links.push_back({views.source.storedKeys(link.from), std::move(to), link.method});
        }
    }
    result.missing = views.target.storedKeys(result.missing);
    result.unfilled = views.target.storedKeys(result.unfilled);
    result.unused = views.source.storedKeys(result.unused);
}

/// The matcher has planned its rules on plain weights, which cannot show whether the parts can be made.
void addObstacles(MatchResult &result, const PlainPair &views, const Context &context)
{
    const Rooted &source = views.source.stored();
    const Rooted &target = views.target.stored();
    const Plan plan = makePlan({.recipe = parseRecipe(formatMatch(result, source, target, context)),
                                .sources = {{source.checkpoint()}},
                                .target = target.checkpoint(),
                                .sourceRoot = source.root(),
                                .targetRoot = target.root()},
                               context);
    for (const Diagnostic &found : plan.diagnostics) {
        const bool isKnown = found.kind == "doubt" || found.kind == "unfilled" ||
                             std::ranges::count(result.obstacles, found.kind, &Diagnostic::kind) > 0;
        if (found.isProblem() && !isKnown && found.kind != "no_data")
            result.obstacles.emplace_back(found).line = 0;
    }
}

} // namespace

MatchResult matchWholeWeights(const Rooted &source, const Rooted &target, MatchOptions options,
                              const Context &context)
{
    const PlainPair views(source, target, PlainPair::Purpose::Linking);
    if (views.source.weights().empty() && views.target.weights().empty())
        return match(source, target, options, context);
    const std::optional<Plan> guide =
        options.guide ? std::optional(withPlainKeys(*options.guide, views)) : std::nullopt;
    options.guide = guide ? &*guide : nullptr;
    MatchResult result = match(views.source.rooted(), views.target.rooted(), options, context);
    useStoredKeys(result, views);
    if (!guide)
        addObstacles(result, views, context);
    return result;
}

void showAsStored(MatchResult &result, const Rooted &source, const Rooted &target, const Context &context)
{
    const PlainPair views(source, target, PlainPair::Purpose::Linking);
    useStoredKeys(result, views);
    addObstacles(result, views, context);
}

Diagnostics undecodableWeights(const Rooted &source, const Rooted &target)
{
    std::unordered_set<std::string_view> wanted;
    for (const Composite &composite : modelOf(*target.checkpoint()).composites)
        wanted.insert(composite.encoding);
    std::map<std::string, std::vector<const PartedWeight *>> byEncoding;
    const PlainView view(source);
    for (const PartedWeight &weight : view.weights()) {
        const auto isInTarget = [&](const std::string &key) { return target.findTensor(key) != nullptr; };
        // An adapter by itself can still be renamed half by half.
        if (!weight.composite->value && !weight.is(Composite::Kind::Update) &&
            !wanted.contains(weight.composite->encoding) &&
            !std::ranges::all_of(weight.storedKeys, isInTarget))
            byEncoding[weight.composite->encoding].push_back(&weight);
    }
    Diagnostics problems;
    for (const auto &[encoding, weights] : byEncoding) {
        problems.push_back({Diagnostic::Severity::Problem, "part",
                            fmt::format("{} stores {} as {}, such as {}, which the target needs plain: {}",
                                        source.checkpoint()->path(), counted(std::ssize(weights), "weight"),
                                        encoding, weights[0]->key, weights[0]->composite->obstacle)});
    }
    return problems;
}

} // namespace tensorgraft::jobs
