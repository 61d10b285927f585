#include "core/match/shapes/flattening.h"

#include <fmt/core.h>

namespace tensorgraft::matching {
namespace {

bool isConvolution(const Layer &layer)
{
    return layer.shape().size() > 2 && layer.layout != Layout::Unknown && layer.outputs() > 1;
}

} // namespace

Flattening::Feeders::Feeders(const LayerTree &tree) : isOrdered(tree.orderHasMeaning())
{
    for (const Layer *layer : tree.layers()) {
        if (layer->shape().size() < 2)
            continue;
        layers.push_back(layer);
        ++outputs[layer->outputs()];
        if (isConvolution(*layer))
            channels.insert(layer->outputs());
    }
}

std::int64_t Flattening::Feeders::channelsFor(const Layer &linear) const
{
    const std::int64_t inputs = linear.main().tensor->count() / linear.outputs();
    const auto divides = [&](std::int64_t count) { return inputs > count && inputs % count == 0; };
    if (isOrdered) {
        const auto own = std::ranges::lower_bound(layers, linear.position, {}, &Layer::position);
        const Layer *previous = own == layers.begin() ? nullptr : *std::prev(own);
        return previous && isConvolution(*previous) && divides(previous->outputs()) ? previous->outputs() : 0;
    }
    const auto fed = outputs.find(inputs);
    if (fed != outputs.end() && fed->second > (linear.outputs() == inputs ? 1 : 0))
        return 0;
    const auto most = std::ranges::find_if(channels, divides);
    return most == channels.end() ? 0 : *most;
}

Flattening::Flattening(const ModelPair &models) : m_source(models.source), m_target(models.target) {}

void Flattening::mend(const Layer &from, const Layer &to, LayoutOps &chain) const
{
    if (from.shape().size() != 2 || to.shape().size() != 2 || chain.transposes != true ||
        from.says("attention") || from.says("mlp") || from.usualLayout() == to.usualLayout() ||
        from.usualLayout() == Layout::Unknown || to.usualLayout() == Layout::Unknown)
        return;
    const std::int64_t channels = m_target.isOrdered && to.layout == Layout::OutputsFirst
                                      ? m_target.channelsFor(to)
                                      : m_source.channelsFor(from);
    if (channels == 0)
        return;
    chain.doubts.push_back(
        {Doubt::Kind::ElementOrder,
         fmt::format("it seems to read a flattened map of {} channels, which the two frameworks "
                     "order differently; if they flatten alike, use `permute: [1, 0]`",
                     channels),
         {{.ops = chain.ops}}});
    const char *pattern = to.layout == Layout::OutputsFirst ? "(s c) o -> o (c s)" : "o (c s) -> (s c) o";
    chain.ops = {step("rearrange", {{"pattern", pattern}, {"c", channels}})};
    chain.what = "transposed, with the inputs reordered";
}

} // namespace tensorgraft::matching
