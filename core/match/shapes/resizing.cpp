#include "core/match/shapes/resizing.h"

#include <fmt/core.h>

#include <cmath>

namespace tensorgraft::matching {
namespace {

/// The side of the square, or 0.
std::int64_t sideOf(std::int64_t count)
{
    const auto side =
        static_cast<std::int64_t>(std::llround(std::sqrt(std::max<double>(0, static_cast<double>(count)))));
    return side < std::int64_t{1} << 31 && side * side == count ? side : 0;
}

struct Grids {
    std::int64_t from = 0;
    std::int64_t to = 0;
    std::int64_t extra = 0;

    std::string describe() const
    {
        const std::string more = extra == 0 ? "" : fmt::format("+{}", extra);
        return fmt::format("{0}x{0}{2} tokens against {1}x{1}{2}", from, to, more);
    }
};

/// For two tables of one width, each of a square grid and the same few other tokens.
std::optional<Grids> gridsOf(const Shape &from, const Shape &to)
{
    const Shape a = squeezed(from);
    const Shape b = squeezed(to);
    if (a.size() != 2 || b.size() != 2 || a[1] != b[1] || from.size() > 3 || from.back() != a[1])
        return std::nullopt;
    for (std::int64_t extra = 0; extra <= 5; ++extra) {
        if (sideOf(a[0] - extra) > 1 && sideOf(b[0] - extra) > 1)
            return Grids{sideOf(a[0] - extra), sideOf(b[0] - extra), extra};
    }
    return std::nullopt;
}

OpStep resizing(Value::Map arguments)
{
    arguments.insert(arguments.end(), {{"mode", "bicubic"}, {"align_corners", false}, {"antialias", false}});
    return step("resize_pos_embed", arguments);
}

/// Ends a fit that has made `reached` with the moves that give the target's shape.
std::optional<LayoutOps> finished(LayoutOps chain, const Shape &reached, const Shape &wanted)
{
    const auto rest =
        likeliest(layoutOpsBetween({{reached}, Layout::OutputsLast}, {{wanted}, Layout::OutputsLast}));
    if (!rest)
        return std::nullopt;
    chain.append(*rest);
    return chain;
}

/// A line of positions may have a square length too, but it is no grid.
bool readsOnlyText(const LayerTree &model)
{
    return model.says("word") && std::ranges::none_of(model.layers(), [](const Layer *layer) {
               return layer->shape().size() >= 4 || layer->says("stem");
           });
}

std::optional<LayoutOps> resized(const Layer &from, const Layer &to, const LayerTree &source)
{
    const Shape &a = from.shape();
    const Shape &b = to.shape();
    if (!(from.says("position") || to.says("position")) || !isFloating(from.main().tensor->dtype()) ||
        readsOnlyText(source))
        return std::nullopt;
    LayoutOps chain{.what = "resized",
                    .doubt = ": resampled, though libraries differ in mode, align_corners and antialias"};
    if (a.size() == 4 && b.size() == 4 && a[0] == 1 && b[0] == 1 && (a[1] == b[1]) != (a[3] == b[3])) {
        const std::size_t first = a[1] == b[1] ? 2 : 1;
        chain.ops = {resizing({{"grid", Value::List{b[first], b[first + 1]}},
                               {"layout", first == 2 ? "channels_first" : "channels_last"}})};
        chain.doubt =
            fmt::format("a grid of {}x{} against {}x{}", a[first], a[first + 1], b[first], b[first + 1]) +
            chain.doubt;
        return chain;
    }
    const auto grids = gridsOf(a, b);
    if (!grids)
        return std::nullopt;
    chain.doubt = grids->describe() + chain.doubt;
    if (from.says("relative") || to.says("relative")) {
        if (a.size() != 2 || grids->from % 2 == 0 || grids->to % 2 == 0)
            return std::nullopt;
        chain.ops = {step(
            "resize_rel_pos_bias",
            {{"window", (grids->to + 1) / 2}, {"suffix_tokens", grids->extra}, {"method", "geometric"}})};
        chain.doubt = grids->describe() + ": resampled, though libraries differ in the method";
    } else {
        chain.ops = {
            resizing({{"grid", Value::List{grids->to, grids->to}}, {"prefix_tokens", grids->extra}})};
    }
    Shape reached = a;
    reached[a.size() - 2] = grids->to * grids->to + grids->extra;
    return finished(chain, reached, b);
}

std::optional<LayoutOps> inflated(const Layer &from, const Layer &to)
{
    if (from.shape().size() != 4 || to.shape().size() != 5 || !isFloating(from.main().tensor->dtype()))
        return std::nullopt;
    const std::size_t axis = to.layout == Layout::OutputsLast ? 0 : 2;
    Shape frame = to.shape();
    frame.erase(frame.begin() + static_cast<std::ptrdiff_t>(axis));
    auto chain = likeliest(layoutOpsBetween({{from.shape()}, from.layout}, {{frame}, to.layout}));
    if (chain)
        chain->append(
            {.ops = {step("inflate", {{"dim", axis}, {"depth", to.shape()[axis]}, {"mode", "central"}})},
             .what = "inflated",
             .doubt = fmt::format("a 2D kernel against one of {} frames: it is put in the central one, "
                                  "where `mode: average` would spread it",
                                  to.shape()[axis])});
    return chain;
}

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

TensorLinks resizingLinks(ModelPair &models, const Pairing &pairing)
{
    if (pairing.from.size() != 1 || pairing.to.size() != 1 || pairing.stackSize() != 1)
        return {};
    TensorLinks links;
    for (std::size_t i = 0; i < pairing.size(); ++i) {
        const Layer &from = *pairing.from.front()[i];
        const Layer &to = *pairing.to.front()[i];
        for (const RolePair &pair : models.layouts.rolePairs(pairing, i)) {
            std::optional<LayoutOps> chain = likeliest(*pair.chains);
            if (!chain && pair.from.front() == &from.main())
                chain = from.shape().size() == 4 && to.shape().size() == 5 ? inflated(from, to)
                                                                           : resized(from, to, models.source);
            if (!chain)
                return {};
            const Method method{chain->ops, chain->what, pairing.reason,
                                chain->doubt.empty() ? pairing.doubt : chain->doubt};
            links.push_back(
                {{pair.from.front()->key}, {pair.to.front()->key}, std::make_shared<Method>(method)});
        }
    }
    return links;
}

bool isNewHead(const Layer &from, const Layer &to)
{
    return (hasWord(from.meaning->own, "head") || hasWord(to.meaning->own, "head")) &&
           from.shape().size() >= 2 && from.outputs() != to.outputs() && differencesOf(from, to).size() == 1;
}

std::vector<Mismatch> mismatchesOf(const std::vector<Pairing> &pairings)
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
