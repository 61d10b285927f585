#include "core/ops/arguments.h"
#include "core/ops/float4.h"
#include "core/ops/op.h"

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    expectInputs(call, 2, 2, "[blocks, scales]");
    return {decodedMxfp4(call.inputs[0], call.inputs[1])};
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
