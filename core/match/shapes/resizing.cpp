#include "core/match/shapes/resizing.h"

#include "core/match/shapes/conventions.h"
#include "core/match/shapes/token_grids.h"

#include <fmt/core.h>

namespace tensorgraft::matching {
namespace {

using Variants = std::vector<Steps>;

LayoutOps inDoubt(const char *what, std::string doubt, const Variants &variants)
{
    LayoutOps chain{
        .ops = variants.front(), .what = what, .doubts = {{Doubt::Kind::Resampling, std::move(doubt)}}};
    for (std::size_t i = 1; i < variants.size(); ++i)
        chain.doubts.front().alternatives.push_back({.ops = variants[i]});
    return chain;
}

/// One op, with each of the values of a last argument.
Variants variantsOf(const char *op, const Value::Map &arguments, const char *name, const Words &values)
{
    Variants variants;
    for (const std::string &value : values) {
        OpStep variant = step(op, arguments);
        variant.arguments.set(name, value);
        variants.push_back({variant});
    }
    return variants;
}

/// Where the grids are known, every method gives a right model at the new size, so choosing one is no guess.
LayoutOps resampling(const std::string &sizes, const Value::Map &arguments, bool areGridsKnown)
{
    Variants variants;
    for (const auto &[mode, alignCorners, antialias] : {std::tuple("bicubic", false, false),
                                                        {"bicubic", false, true},
                                                        {"bicubic", true, false},
                                                        {"bilinear", false, false},
                                                        {"bilinear", true, false}}) {
        Value::Map all = arguments;
        all.insert(all.end(), {{"mode", mode}, {"align_corners", alignCorners}, {"antialias", antialias}});
        variants.push_back({step("resize_pos_embed", all)});
    }
    if (areGridsKnown)
        return {.ops = variants.front(), .what = "resized, bicubic: " + sizes};
    return inDoubt("resized",
                   sizes + ": resampled, though nothing shows that the positions form a square grid",
                   variants);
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

/// Of a colour picture, as a vision transformer does. Its table then has at most a class and a distillation
/// token before the grid.
bool readsSquarePatches(const LayerTree &model)
{
    return std::ranges::any_of(model.layers(), [](const Layer *layer) {
        const Shape &shape = layer->shape();
        return shape.size() == 4 &&
               ((shape[1] == 3 && shape[2] == shape[3]) || (shape[2] == 3 && shape[0] == shape[1]));
    });
}

/// A table of `[heads, distances]`, whose distances form a grid.
std::optional<LayoutOps> resizedDistances(const Shape &from, const Shape &to)
{
    if (from.size() != 2 || to.size() != 2 || from[0] != to[0])
        return std::nullopt;
    // Any number of heads, one too, has the same grids.
    const auto grids = gridsOf({from[1], 2}, {to[1], 2});
    if (!grids || grids->extra != 0)
        return std::nullopt;
    const LayoutOps transposing{.ops = {step("permute", {{"order", Value::List{1, 0}}})}};
    LayoutOps chain = transposing;
    chain.append(inDoubt("resized", grids->describe() + ": resampled, though libraries differ in the method",
                         variantsOf("resize_rel_pos_bias", {{"offsets", grids->to}, {"suffix_tokens", 0}},
                                    "method", {"antialiased", "bicubic"})));
    chain.append(transposing);
    return chain;
}

bool holdsDistances(const Layer &layer)
{
    return hasWord(conventions().distanceTables, lastSegment(layer.name)) &&
           isFloating(layer.main().tensor->dtype());
}

std::optional<LayoutOps> resized(const Layer &from, const Layer &to, const LayerTree &source)
{
    const Shape &a = from.shape();
    const Shape &b = to.shape();
    if (holdsDistances(from) || holdsDistances(to))
        return resizedDistances(a, b);
    if (!(from.says("position") || to.says("position")) || !isFloating(from.main().tensor->dtype()) ||
        readsOnlyText(source))
        return std::nullopt;

    if (a.size() == 4 && b.size() == 4 && a[0] == 1 && b[0] == 1 && (a[1] == b[1]) != (a[3] == b[3])) {
        const std::size_t first = a[1] == b[1] ? 2 : 1;
        return resampling(
            fmt::format("a grid of {}x{} against {}x{}", a[first], a[first + 1], b[first], b[first + 1]),
            {{"grid", Value::List{b[first], b[first + 1]}},
             {"layout", first == 2 ? "channels_first" : "channels_last"}},
            true);
    }
    const auto grids = gridsOf(a, b);
    if (!grids)
        return std::nullopt;
    LayoutOps chain;
    if (from.says("relative") || to.says("relative")) {
        if (a.size() != 2 || grids->from % 2 == 0 || grids->to % 2 == 0)
            return std::nullopt;
        chain = inDoubt("resized", grids->describe() + ": resampled, though libraries differ in the method",
                        variantsOf("resize_rel_pos_bias",
                                   {{"window", (grids->to + 1) / 2}, {"suffix_tokens", grids->extra}},
                                   "method", {"geometric", "bicubic", "antialiased"}));
    } else {
        chain = resampling(grids->describe(),
                           {{"grid", Value::List{grids->to, grids->to}}, {"prefix_tokens", grids->extra}},
                           grids->extra <= 2 && readsSquarePatches(source));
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
            inDoubt("inflated",
                    fmt::format("a 2D kernel against one of {} frames: it is put in the central one, "
                                "where `mode: average` would spread it",
                                to.shape()[axis]),
                    variantsOf("inflate", {{"dim", axis}, {"depth", to.shape()[axis]}}, "mode",
                               {"central", "average", "last"})));
    return chain;
}

} // namespace

TensorLinks resizingLinks(const ModelPair &models, LayoutFinder &layouts, const Pairing &pairing,
                          const Context &context)
{
    if (pairing.from.size() != 1 || pairing.to.size() != 1 || pairing.stackSize() != 1)
        return {};
    TensorLinks links;
    for (std::size_t i = 0; i < pairing.size(); ++i) {
        context.throwIfStopped();
        const Layer &from = *pairing.from.front()[i];
        const Layer &to = *pairing.to.front()[i];
        for (const RolePair &pair : layouts.rolePairs(pairing, i)) {
            std::optional<LayoutOps> chain = likeliest(*pair.chains);
            if (!chain && !pair.role)
                chain = from.shape().size() == 4 && to.shape().size() == 5 ? inflated(from, to)
                                                                           : resized(from, to, models.source);
            if (!chain)
                return {};
            LinkMethod method{chain->ops, chain->what, pairing.evidence, chain->doubts};
            method.doubts.insert(method.doubts.end(), pairing.doubts.begin(), pairing.doubts.end());
            links.push_back(
                {{pair.from.front()->key}, {pair.to.front()->key}, std::make_shared<LinkMethod>(method)});
        }
    }
    return links;
}

TensorLinks linksOfResizedNamesakes(const ModelPair &models, const Taken &taken, const Context &context)
{
    TensorLinks links;
    for (const Layer *from : models.source.layers()) {
        context.throwIfStopped();
        const std::string_view key = from->main().key;
        const Layer *to = holdsDistances(*from) ? models.target.layerOf(key) : nullptr;
        if (!to || to->shape() == from->shape() || taken.sources.contains(key) || taken.targets.contains(key))
            continue;
        if (const auto chain = resizedDistances(from->shape(), to->shape())) {
            const LinkMethod method{chain->ops, chain->what, {Evidence::Kind::SameName}, chain->doubts};
            links.push_back({{key}, {to->main().key}, std::make_shared<LinkMethod>(method)});
        }
    }
    return links;
}

} // namespace tensorgraft::matching
