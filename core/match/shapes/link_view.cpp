#include "core/match/shapes/link_view.h"

namespace tensorgraft::matching {
namespace {

/// Empty where the layout does not tell it, as in a per-head kernel.
std::optional<std::size_t> outputAxisOf(const Tensor &tensor, Layout layout)
{
    if (tensor.count() == 0 || tensor.rank() == 0)
        return std::nullopt;
    if (tensor.rank() == 1 || layout == Layout::OutputsFirst)
        return 0;
    return layout == Layout::OutputsLast && tensor.rank() != 3 ? std::optional(tensor.rank() - 1)
                                                               : std::nullopt;
}

/// The sizes of so many projections in one layer. Grouped queries are as wide as their inputs.
Numbers sizesWithin(const Layer &layer, std::int64_t count)
{
    const std::int64_t outputs = layer.outputs();
    const std::int64_t inputs = layer.main().tensor->count() / outputs;
    const std::int64_t keys = (outputs - inputs) / 2;
    if (count == 3 && keys > 0 && inputs + 2 * keys == outputs && inputs % keys == 0)
        return {inputs, keys, keys};
    return outputs % count == 0 ? Numbers(count, outputs / count) : Numbers{outputs};
}

} // namespace

bool isRotated(const std::string &word)
{
    return word == "query" || word == "key";
}

Words projectionsOf(const Layer &layer)
{
    Words words = layer.meaning->own;
    std::erase_if(words, [](const std::string &word) { return !isRotated(word) && word != "value"; });
    return words;
}

std::optional<Seam> LinkView::seamAt(Side side) const
{
    if (m_pairing.partsAt(side).size() > 1)
        return std::nullopt;
    const auto cut = std::ranges::find(m_ops, side == Source ? "split" : "concat", &OpStep::name);
    if (cut != m_ops.end())
        return Seam{static_cast<std::size_t>(cut - m_ops.begin() + (side == Source ? 0 : 1)),
                    static_cast<std::size_t>(cut->arguments.at("dim").asInteger())};
    const auto axis = outputAxisOf(tensorAt(side), layersAt(side).front()->layout);
    if (!axis || isStacked(side))
        return std::nullopt;
    return Seam{side == Source ? 0 : m_ops.size(), *axis};
}

std::optional<LinkView::Outputs> LinkView::outputsAt(Side side, const Words &assumed) const
{
    const std::optional<Seam> seam = seamAt(side);
    const Side other = side == Source ? Target : Source;
    const Side finer = m_pairing.partsAt(other).size() > 1 ? other : side;
    if (!seam || isStacked(finer))
        return std::nullopt;
    Outputs outputs{*seam};
    const Layers layers = layersAt(finer);
    for (const Layer *layer : layers) {
        if (!outputAxisOf(*layer->main().tensor, layer->layout))
            return std::nullopt;
        Words words = projectionsOf(*layer);
        if (words.empty())
            words = layers.size() == 1 && !assumed.empty() ? assumed : Words{""};
        const Numbers sizes = sizesWithin(*layer, std::ssize(words));
        if (sizes.size() != words.size())
            return std::nullopt;
        outputs.sizes.insert(outputs.sizes.end(), sizes.begin(), sizes.end());
        std::ranges::transform(words, std::back_inserter(outputs.rotates), isRotated);
    }
    return outputs;
}

std::vector<Seam> LinkView::seamsFor(std::int64_t blocks) const
{
    for (const Side side : {Source, Target}) {
        if (const auto seam = seamAt(side))
            return tensorAt(side).shape()[seam->axis] % blocks == 0 ? std::vector{*seam}
                                                                    : std::vector<Seam>();
    }
    std::vector<Seam> seams;
    const Shape &shape = tensorAt(Source).shape();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] % blocks == 0)
            seams.push_back({0, axis});
    }
    return seams;
}

} // namespace tensorgraft::matching
