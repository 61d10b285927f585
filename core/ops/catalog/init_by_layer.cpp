#include "core/base/text.h"
#include "core/ops/op.h"
#include "core/ops/random.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

struct LayerKey {
    std::string layer;
    std::string name;

    bool isOneOf(std::initializer_list<std::string_view> names) const
    {
        return std::ranges::count(names, name) > 0;
    }
    /// `weight`, `in_proj_weight` and `weight_ih_l0` are all weights.
    bool hasWord(std::string_view word) const { return std::ranges::count(splitText(name, '_'), word) > 0; }
    bool isInNorm() const
    {
        return layer.find("norm") != std::string::npos || layer.starts_with("bn") || layer.starts_with("ln");
    }
};

LayerKey layerKeyOf(const std::string &key)
{
    std::string path = lowerCase(key);
    std::ranges::replace(path, '/', '.');
    const std::vector<std::string> segments = splitText("." + path, '.');
    return {segments[segments.size() - 2], segments.back()};
}

Tensors apply(const OpCall &call)
{
    const Tensor &input = *call.input();
    const LayerKey key = layerKeyOf(call.key);
    const auto constant = [&](double value) {
        return Tensors{constantTensor(input.dtype(), input.shape(), value)};
    };

    if (key.isOneOf({"bias", "running_mean", "moving_mean", "num_batches_tracked"}) ||
        (key.hasWord("bias") && input.rank() == 1) || (key.isInNorm() && key.isOneOf({"beta", "mean"})))
        return constant(0);
    if (key.isOneOf({"running_var", "moving_variance"}) ||
        (key.isOneOf({"weight", "scale"}) && input.rank() == 1) ||
        (key.isInNorm() && key.isOneOf({"weight", "scale", "gamma", "var"}) && input.rank() <= 1))
        return constant(1);
    // A norm may span several axes, but the modulation of an adaptive norm is a linear layer.
    const bool isMatrix = input.rank() >= 2 && !key.isInNorm() &&
                          !key.isOneOf({"weight_g", "weight_scale", "weight_scale_inv"});
    if (isMatrix &&
        (key.hasWord("weight") || key.hasWord("kernel") || key.isOneOf({"embedding", "embeddings"})))
        return {drawnLike(call, {0, call.number("std"), -2, 2})};
    throw Error(
        fmt::format("the kind of layer cannot be told from the name '{}' and the shape {}; give the rule "
                    "an op such as fill or truncated_normal",
                    call.key, formatShape(input.shape())));
}

} // namespace

Op initByLayerOp()
{
    using enum OpArgument::Type;
    return {
        .name = "init_by_layer",
        .group = Op::Group::MakeValues,

        .description =
            "Makes a fresh tensor for the kind of layer that its key and rank show; an `init` rule without "
            "ops runs this. Weights, kernels and embeddings of two or more axes come from a normal "
            "distribution truncated at ±2. Norm weights and running variances are ones. Biases, running "
            "means and batch counters are zeros. Any other tensor is a problem.",
        .arguments = {{"std", Number, "The standard deviation of weights.", 0.02}},
        .example = {{{10, 64}}, "init_by_layer: {std: 0.02}", {{10, 64}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
