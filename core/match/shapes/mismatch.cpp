#include "core/match/shapes/mismatch.h"

#include "core/match/shapes/pairing.h"
#include "core/match/shapes/token_grids.h"

#include <fmt/core.h>

namespace tensorgraft::matching {
namespace {

/// With the outputs first.
Shape upright(const Layer &layer)
{
    Shape shape = layer.shape();
    if (layer.layout == Layout::OutputsLast && shape.size() >= 2) {
        std::rotate(shape.begin(), shape.end() - 2, shape.end());
        std::swap(shape[0], shape[1]);
    }
    return shape;
}

using Sizes = std::pair<std::int64_t, std::int64_t>;

std::vector<Sizes> differencesOf(const Layer &from, const Layer &to)
{
    const bool sameRank = from.shape().size() == to.shape().size();
    const Shape a = sameRank ? upright(from) : squeezed(upright(from));
    const Shape b = sameRank ? upright(to) : squeezed(upright(to));
    std::vector<Sizes> sizes;
    for (std::size_t axis = 0; a.size() == b.size() && axis < a.size(); ++axis) {
        if (a[axis] != b[axis])
            sizes.emplace_back(a[axis], b[axis]);
    }
    return sizes;
}

std::string causeOf(const Layer &from, const Layer &to, const std::optional<Sizes> &width)
{
    const std::vector<Sizes> sizes = differencesOf(from, to);
    const auto scalesWithWidth = [&](const Sizes &size) {
        return static_cast<double>(size.first) * static_cast<double>(width->second) ==
               static_cast<double>(size.second) * static_cast<double>(width->first);
    };
    if (width && std::ranges::any_of(sizes, scalesWithWidth))
        return fmt::format("width {} against {} throughout: a different model size", width->first,
                           width->second);
    if (sizes.size() != 1)
        return formatShape(from.shape()) + " against " + formatShape(to.shape());
    const auto [was, wanted] = sizes.front();
    if (isNewHead(from, to))
        return fmt::format("{} outputs against {}: a new head", was, wanted);
    if (from.says("position") || to.says("position")) {
        const auto grids = gridsOf(from.shape(), to.shape());
        return grids ? grids->describe() : fmt::format("{} positions against {}", was, wanted);
    }
    if (from.isTable && from.shape().front() == was)
        return fmt::format("{} rows against {}: another vocabulary", was, wanted);
    if (from.shape().size() > 2 && to.shape().size() > 2 && upright(from)[1] == was &&
        upright(to)[1] == wanted)
        return fmt::format("{} input channels against {}", was, wanted);
    return fmt::format("size {} against {}", was, wanted);
}

} // namespace

bool isNewHead(const Layer &from, const Layer &to)
{
    return (hasWord(from.meaning->own, "head") || hasWord(to.meaning->own, "head")) &&
           from.shape().size() >= 2 && from.outputs() != to.outputs() && differencesOf(from, to).size() == 1;
}

std::vector<Mismatch> mismatchesOf(const std::vector<Pairing> &pairings, const Context &context)
{
    std::map<Sizes, std::size_t> votes;
    for (const Pairing &pairing : pairings) {
        for (const Sizes &sizes : differencesOf(*pairing.from.front().front(), *pairing.to.front().front()))
            ++votes[sizes];
    }
    const auto most = std::ranges::max_element(votes, {}, &decltype(votes)::value_type::second);
    std::optional<Sizes> width;
    if (most != votes.end() && most->second >= 4)
        width = most->first;

    std::vector<Mismatch> mismatches;
    std::map<std::string, std::size_t> positions;
    for (const Pairing &pairing : pairings) {
        for (std::size_t i = 0; i < pairing.size(); ++i) {
            context.throwIfStopped();
            const Layer &from = *pairing.sourcesAt(i).front();
            const Layer &to = *pairing.targetsAt(i).front();
            const auto [at, isNew] = positions.try_emplace(causeOf(from, to, width), mismatches.size());
            if (isNew)
                mismatches.push_back({at->first});
            for (const Member &member : from.members)
                mismatches[at->second].sourceKeys.emplace_back(member.key);
            for (const Member &member : to.members)
                mismatches[at->second].targetKeys.emplace_back(member.key);
        }
    }
    return mismatches;
}

} // namespace tensorgraft::matching
