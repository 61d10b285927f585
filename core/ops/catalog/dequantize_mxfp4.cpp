#include "core/ops/arguments.h"
#include "core/ops/block_scales.h"
#include "core/ops/checked_compute.h"
#include "core/ops/generated.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <utility>

namespace tensorgraft {
namespace {

constexpr std::int64_t blockSize = 32;

/// By their four bits: a sign, two of exponent and one of mantissa.
constexpr std::array<float, 16> fourBitFloats = {0,     0.5,  1,  1.5,  2,  3,  4,  6,
                                                 -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};

/// Each byte holds two values, the first in its low bits. A power of two scales exactly, so this is a
/// decoding, like a cast, and needs no LibTorch.
TensorPtr decoded(const TensorPtr &bytes, const TensorPtr &scales, Shape shape)
{
    const auto decode = [bytes, scales](std::int64_t first, std::int64_t count, std::byte *out,
                                        const Context &context) {
        const auto covering = [&](const Tensor &tensor, std::int64_t per) {
            return tensor.read(first / per, (first + count - 1) / per - first / per + 1, context);
        };
        const Buffer packed = covering(*bytes, 2);
        const Buffer factors = covering(*scales, blockSize);
        for (std::uint64_t i = 0; std::cmp_less(i, count); ++i) {
            const std::uint64_t nibble = i + first % 2;
            const unsigned bits =
                std::to_integer<unsigned>(packed.data()[nibble / 2]) >> (nibble % 2 * 4) & 15U;
            reinterpret_cast<float *>(out)[i] =
                fourBitFloats[bits] * factors.as<float>()[(i + first % blockSize) / blockSize];
        }
        // Only the largest scales can overflow, and none is infinite itself.
        const auto isHuge = [](float factor) { return std::isinf(factor * fourBitFloats.back()); };
        if (std::ranges::any_of(factors.as<float>(), isHuge) &&
            std::ranges::any_of(std::span(reinterpret_cast<const float *>(out), count),
                                [](float value) { return std::isinf(value); }))
            reportNotFinite(context);
    };
    return generatedTensor(DType::Float32, std::move(shape), {bytes, scales}, decode);
}

Tensors apply(const OpCall &call)
{
    expectInputs(call, 2, 2, "[blocks, scales]");
    const Tensor &blocks = *call.inputs[0];
    const Tensor &scales = *call.inputs[1];
    if ((blocks.dtype() != DType::UInt8 && blocks.dtype() != DType::Float4E2M1FNx2) ||
        (scales.dtype() != DType::UInt8 && scales.dtype() != DType::Float8E8M0FNU) || scales.rank() == 0) {
        throw Error(fmt::format("blocks and scales must both be bytes, and are {} and {}", describe(blocks),
                                describe(scales)));
    }
    const auto withLast = [&](const Shape &sizes) {
        return withSizes(scales.shape(), scales.rank() - 1, 1, sizes);
    };
    const std::int64_t groups = scales.shape().back();
    if (blocks.shape() != withLast({groups, blockSize / 2}) &&
        blocks.shape() != withLast({groups * blockSize / 2})) {
        throw Error(fmt::format("scales of {} need blocks of {}, and they are {}",
                                formatShape(scales.shape()), formatShape(withLast({groups, blockSize / 2})),
                                formatShape(blocks.shape())));
    }
    return {decoded(call.inputs[0], scaleValues(call.inputs[1]), withLast({groups * blockSize}))};
}

} // namespace

Op dequantizeMxfp4Op()
{
    return {
        .name = "dequantize_mxfp4",
        .group = Op::Group::Arithmetic,
        .arity = Op::Arity::Join,

        .description =
            "Unpacks MXFP4 to float32, with `from: [blocks, scales]`. Each scale is a power of two for 32 "
            "four-bit values, so blocks of `[…, G, 16]` or `[…, G * 16]` bytes give `[…, G * 32]`. Follow it "
            "with `permute` where the model stores the matrix transposed.",
        .example = {{{8, 2, 16}, {8, 2}}, "dequantize_mxfp4", {{8, 64}}, {DType::UInt8, DType::UInt8}},
        .apply = apply,
    };
}

} // namespace tensorgraft
