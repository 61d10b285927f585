#include "core/jobs/ranks.h"

#include "core/base/text.h"
#include "core/formats/open/ranks.h"
#include "core/jobs/inputs.h"
#include "core/jobs/planned_source.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::jobs {
namespace {

void forgetBeingOneRank(PlanSource &source)
{
    const Checkpoint &rank = *source.checkpoint;
    Contents contents = rank.contents();
    if (std::erase_if(contents.findings, isAboutOneRank) == 0)
        return;
    auto accepted = std::make_shared<Checkpoint>(std::move(contents), rank.path(), rank.folder());
    accepted->setModel(rank.model());
    source.checkpoint = std::move(accepted);
}

} // namespace

bool namesRanks(const std::string &path)
{
    return RankPattern::of(path).has_value();
}

std::vector<PlanSource> openRanks(const std::string &pattern, const Context &context)
{
    std::vector<PlanSource> ranks;
    const std::optional<RankPattern> parsed = RankPattern::of(pattern);
    for (const std::string &path : parsed ? parsed->files() : std::vector{pattern}) {
        PlanSource rank = open(path, context);
        rank.prefix = rankPrefix(std::ssize(ranks));
        forgetBeingOneRank(rank);
        ranks.push_back(std::move(rank));
    }
    // No gap shows that the last ranks are missing.
    if (const auto count = rankCountIn(*ranks.front().checkpoint); count && *count != std::ssize(ranks))
        throw FileError(pattern, fmt::format("its first file is one of {}, and it names {}",
                                             counted(*count, "rank"), counted(std::ssize(ranks), "file")));
    return ranks;
}

void acceptWholeSets(std::vector<PlanSource> &sources)
{
    for (PlanSource &source : sources) {
        const std::optional<RankPattern> pattern =
            std::ranges::any_of(source.checkpoint->contents().findings, isAboutOneRank)
                ? ranksAround(source.checkpoint->path())
                : std::nullopt;
        if (!pattern)
            continue;
        const auto isSource = [&](const auto &rank) {
            return std::ranges::any_of(sources, [&](const PlanSource &other) {
                const std::optional<FileStamp> theirs = FileStamp::of(other.checkpoint->path());
                const std::optional<FileStamp> ours = FileStamp::of(pattern->top() + rank.second);
                return theirs && ours && theirs->isSameFile(*ours);
            });
        };
        const std::multimap<std::int64_t, std::string> ranks = pattern->find();
        const std::int64_t count = std::ssize(ranks);
        if (count > 1 && ranks.rbegin()->first + 1 == count &&
            rankCountIn(*source.checkpoint).value_or(count) == count && std::ranges::all_of(ranks, isSource))
            forgetBeingOneRank(source);
    }
}

PlanSource joinRanks(const std::vector<PlanSource> &ranks, const Recipe &recipe, const std::string &path,
                     const Context &context)
{
    const Plan plan = makePlan({.recipe = recipe, .sources = ranks}, context);
    return sourceFrom(plan, ranks.front(), path, "--join", checkRanksAreJoined(plan));
}

Diagnostics checkRanksAreJoined(const Plan &plan)
{
    std::vector<std::string> keys;
    for (const PlannedTensor &planned : plan.tensors) {
        const std::size_t slash = planned.key.find('/');
        if (slash != std::string::npos && rankOfPrefix(std::string_view(planned.key).substr(0, slash)))
            keys.push_back(planned.key);
    }
    if (keys.empty())
        return {};
    return {{Diagnostic::Severity::Problem, "partial",
             "these are still one rank's parts; join them with a recipe, or put <r> in the output's name: " +
                 listSome(keys)}};
}

} // namespace tensorgraft::jobs
