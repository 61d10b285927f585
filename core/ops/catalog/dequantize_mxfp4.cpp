#include "core/ops/arguments.h"
#include "core/ops/arithmetic.h"
#include "core/ops/block_scales.h"
#include "core/ops/generated.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <array>

namespace tensorgraft {
namespace {

constexpr std::int64_t blockSize = 32;

/// Two four-bit floats from each byte, the low bits first: a sign, two bits of exponent and one of mantissa.
TensorPtr unpacked(const TensorPtr &bytes, Shape shape)
{
    return generatedTensor(
        DType::Float32, std::move(shape), {bytes},
        [bytes](std::int64_t first, std::int64_t count, std::byte *out, const Context &context) {
            static constexpr std::array<float, 16> values = {0,     0.5,  1,  1.5,  2,  3,  4,  6,
                                                             -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};
            const Buffer packed = bytes->read(first / 2, (first + count + 1) / 2 - first / 2, context);
            for (std::int64_t i = 0; i < count; ++i) {
                const std::int64_t nibble = i + first % 2;
                reinterpret_cast<float *>(out)[i] =
                    values[std::to_integer<unsigned>(packed.data()[nibble / 2]) >> (nibble % 2 * 4) & 15U];
            }
        });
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
    const TensorPtr values =
        elementWise(Function::Multiply, {unpacked(call.inputs[0], withLast({groups, blockSize})),
                                         withAxis(scaleValues(call.inputs[1]), -1)});
    return {reshaped(values, withLast({groups * blockSize}))};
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
