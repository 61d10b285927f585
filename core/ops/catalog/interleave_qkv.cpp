#include "core/ops/fused_qkv.h"
#include "core/ops/op.h"

namespace tensorgraft {

Op interleaveQkvOp()
{
    return {
        .name = "interleave_qkv",
        .group = Op::Group::MoveElements,

        .description =
            "Stores all queries, all keys and all values head by head: the inverse of `deinterleave_qkv`.",
        .arguments = fusedQkvArguments(),
        .example = {{{192, 64}}, "interleave_qkv: {heads: 4}", {{192, 64}}},
        .apply = interleaveQkv,
        .invert = deinterleaveQkv,
    };
}

} // namespace tensorgraft
