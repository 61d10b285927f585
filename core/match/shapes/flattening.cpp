#include "core/match/shapes/flattening.h"

#include "core/match/shapes/graph_entries.h"

#include <fmt/core.h>

namespace tensorgraft::matching {
namespace {

bool isConvolution(const Layer &layer)
{
    return layer.shape().size() > 2 && layer.layout != Layout::Unknown && layer.outputs() > 1;
}

bool isFromTorch(const Rooted &model)
{
    return std::ranges::count(model.checkpoint()->contents().metadata,
                              Metadata::value_type("producer_name", "pytorch")) > 0;
}

bool hasChannelsLast(const Layer &layer)
{
    return layer.usualLayout() == Layout::OutputsLast && !isRightFactor(layer);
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

Flattening::Flattening(const ModelPair &models)
    : m_source(models.source), m_target(models.target),
      m_isFromTorch(std::ranges::any_of(models.files, isFromTorch))
{
}

void Flattening::mend(const Layer &from, const Layer &to, LayoutOps &chain) const
{
    const bool crosses = hasChannelsLast(from) != hasChannelsLast(to);
    // A graph that multiplies from the right may come from either kind of framework.
    const bool mayCross = isRightFactor(from) != isRightFactor(to) && !m_isFromTorch;
    if (from.shape().size() != 2 || to.shape().size() != 2 || from.says("attention") || from.says("mlp") ||
        !(crosses || mayCross) || from.usualLayout() == Layout::Unknown ||
        to.usualLayout() == Layout::Unknown || chain.transposes != (from.usualLayout() != to.usualLayout()))
        return;
    const std::int64_t channels = m_target.isOrdered && to.layout == Layout::OutputsFirst
                                      ? m_target.channelsFor(to)
                                      : m_source.channelsFor(from);
    if (channels == 0)
        return;
    const auto matrix = [](const Layer &layer, bool channelsLast) {
        const std::string inputs = channelsLast ? "(s c)" : "(c s)";
        return layer.usualLayout() == Layout::OutputsFirst ? "o " + inputs : inputs + " o";
    };
    const bool fromLast = crosses ? hasChannelsLast(from) : isRightFactor(from);
    const Steps reordered = {
        step("rearrange",
             {{"pattern", matrix(from, fromLast) + " -> " + matrix(to, !fromLast)}, {"c", channels}})};
    const char *rest =
        !crosses ? "which the graph may order in another way"
        : *chain.transposes
            ? "which the two frameworks order differently; if they flatten alike, use `permute: [1, 0]`"
            : "which the two frameworks order differently; if they flatten alike, remove the op";
    chain.doubts.push_back(
        {Doubt::Kind::ElementOrder,
         fmt::format("it seems to read a flattened map of {} channels, {}", channels, rest),
         {{.ops = crosses ? chain.ops : reordered}}});
    if (!crosses)
        return;
    chain.ops = reordered;
    chain.what = *chain.transposes ? "transposed, with the inputs reordered" : "with the inputs reordered";
}

} // namespace tensorgraft::matching
