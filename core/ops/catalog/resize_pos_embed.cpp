#include "core/base/checked.h"
#include "core/base/text.h"
#include "core/ops/arguments.h"
#include "core/ops/arithmetic.h"
#include "core/ops/grids.h"
#include "core/ops/presets.h"
#include "core/ops/rounded.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

/// The arguments that a preset stands for: as they are given, or else as it has them.
Value settingsOf(const OpCall &call)
{
    Value::Map settings =
        argumentsOfPreset("resize_pos_embed", call.has("preset") ? call.text("preset") : "transformers");
    for (Field &setting : settings) {
        if (call.has(setting.name))
            setting.value = call.argument(setting.name);
    }
    return settings;
}

void checkPreset(const OpCall &call)
{
    if (!call.has("preset"))
        return;
    for (const Field &setting : argumentsOfPreset("resize_pos_embed", call.text("preset"))) {
        if (call.has(setting.name) && call.argument(setting.name) != setting.value) {
            call.tell(
                {Diagnostic::Severity::Problem, "preset",
                 fmt::format("the preset {} sets '{}' to {}, and the op gives {}; leave out one of the two",
                             call.text("preset"), setting.name, describe(setting.value),
                             describe(call.argument(setting.name)))});
        }
    }
}

compute::Interpolation interpolationFor(const OpCall &call, std::size_t axes)
{
    const Value settings = settingsOf(call);
    return interpolationOf(settings.at("mode").asText(), settings.at("align_corners").asBool(),
                           settings.at("antialias").asBool(), axes);
}

std::size_t gridAxes(const OpCall &call)
{
    for (const char *name : {"grid", "from_grid"}) {
        if (call.has(name) && call.argument(name).isList())
            return call.argument(name).asList().size();
    }
    const std::string mode = settingsOf(call).at("mode").asText();
    return mode == "linear" ? 1 : mode == "trilinear" ? 3 : 2;
}

/// A grid that has axes of its own, between a batch axis and the channels or after both.
TensorPtr resizedPlanes(const OpCall &call)
{
    const TensorPtr &input = call.input();
    for (const char *name : {"from_grid", "prefix_tokens", "suffix_tokens", "dim"}) {
        if (call.has(name) && call.argument(name) != Value(0))
            throw Error(fmt::format("'{}' has no meaning with the layout {}", name, call.text("layout")));
    }
    if (input->rank() < 3)
        throw Error(fmt::format("{} lacks a batch axis, channels or a grid", formatShape(input->shape())));
    const std::size_t axes = input->rank() - 2;
    const std::size_t axis = call.text("layout") == "channels_last" ? 1 : 2;
    const auto gridOf = [&](const Tensor &tensor) {
        const auto first = tensor.shape().begin() + static_cast<std::ptrdiff_t>(axis);
        return Shape(first, first + static_cast<std::ptrdiff_t>(axes));
    };
    if (!call.target() || call.target()->rank() != input->rank())
        call.argument("grid");
    const Shape grid = call.has("grid") ? gridArgument(call, "grid", axes) : gridOf(*call.target());
    const compute::Interpolation how = interpolationFor(call, axes);
    return grid == gridOf(*input) ? input : rounded(interpolated(input, axis, grid, how), input->dtype());
}

TensorPtr resizedTokens(const OpCall &call)
{
    const TensorPtr &table = call.input();
    if (!call.has("dim") && table->rank() > 3) {
        throw Error(
            fmt::format("{} is not a plain table; give its 'layout', or the axis of its tokens as 'dim'",
                        formatShape(table->shape())));
    }
    const std::size_t axis = call.has("dim") ? call.axis() : resolveAxis(-2, table->rank());
    const std::size_t axes = gridAxes(call);
    const compute::Interpolation how = interpolationFor(call, axes);
    const std::int64_t suffix = integerAtLeast(call, "suffix_tokens", 0);
    GridQuestion question{.tokens = table->shape()[axis] - suffix,
                          .targetTokens = targetSize(call, axis),
                          .from = gridArgument(call, "from_grid", axes),
                          .to = gridArgument(call, "grid", axes),
                          .axes = axes,
                          .usualExtra = 2,
                          .fromName = "from_grid",
                          .toName = "grid",
                          .extraName = "prefix_tokens"};
    if (question.targetTokens)
        *question.targetTokens -= suffix;
    if (call.has("prefix_tokens"))
        question.extra = integerAtLeast(call, "prefix_tokens", 0);
    if (question.tokens <= question.extra.value_or(0))
        throw Error(fmt::format("{} has no tokens left for a grid", formatShape(table->shape())));
    if (question.from.empty() && question.to.empty() && question.targetTokens == question.tokens)
        return table;

    Grids grids = settleGrids(question);
    const std::int64_t prefix = grids.extra;
    grids.extra = checkedAdd(prefix, suffix);
    if (!question.extra && grids.from != grids.to) {
        call.tell(
            {Diagnostic::Severity::Note, "op",
             fmt::format("the table is taken as {} and a grid of {}, which is resized to {}",
                         counted(prefix, "prefix token"), formatShape(grids.from), formatShape(grids.to))});
    }
    return withGridResized(table, axis, prefix, grids,
                           [&](const TensorPtr &grid) { return interpolated(grid, axis, grids.to, how); });
}

Tensors apply(const OpCall &call)
{
    checkPreset(call);
    return {call.text("layout") == "tokens" ? resizedTokens(call) : resizedPlanes(call)};
}

} // namespace

Op resizePosEmbedOp()
{
    using enum OpArgument::Type;
    return {
        .name = "resize_pos_embed",
        .group = Op::Group::Adapt,
        .description = "Resamples a table of position embeddings to another grid, as "
                       "`torch.nn.functional.interpolate` does. "
                       "The tokens before and after the grid stay as they are, and so does a table whose "
                       "grid already fits. "
                       "A grid that is not stated is taken to be square, or a line with `mode: linear`; one "
                       "that cannot be "
                       "is asked for.",
        .arguments =
            {{"grid", Any,
              "The new grid: `[length]`, `[height, width]` or `[frames, height, width]`. A bare number is "
              "the "
              "size of every axis. Left out, it is the target's."},
             {"from_grid", Any, "The table's present grid, likewise."},
             {"prefix_tokens", Integer,
              "The tokens before the grid, such as a class token. May be left out when only one small count "
              "fits the source and the target."},
             {"suffix_tokens", Integer, "The tokens after the grid.", 0},
             {"mode",
              Text,
              "The interpolation; `bicubic` unless a preset says otherwise.",
              {},
              false,
              interpolationModes()},
             {"align_corners", Boolean, "As in torch; `false` unless a preset says otherwise."},
             {"antialias", Boolean, "As in torch; `false` unless a preset says otherwise."},
             {"preset",
              Text,
              "Sets those three as a library does. `transformers`: bicubic. `timm`: bicubic with "
              "antialiasing. "
              "`torchvision`: bicubic with aligned corners. `scenic`: bilinear with aligned corners. "
              "An argument that contradicts the preset is a problem.",
              {},
              false,
              {"timm", "transformers", "torchvision", "scenic"}},
             {"dim", Integer,
              "The axis of the tokens; the last but one of `[1, N, C]` or `[N, C]` when left out."},
             {"layout",
              Text,
              "For a grid with axes of its own: `channels_first` is `[1, C, H, W]`, and `channels_last` is "
              "`[1, H, W, C]`.",
              "tokens",
              false,
              {"tokens", "channels_first", "channels_last"}}},
        .example = {{{1, 197, 64}},
                    "resize_pos_embed: {grid: [24, 24], prefix_tokens: 1, preset: timm}",
                    {{1, 577, 64}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
