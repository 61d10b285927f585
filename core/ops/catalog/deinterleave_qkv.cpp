#include "core/ops/fused_qkv.h"
#include "core/ops/op.h"

namespace tensorgraft {

Op deinterleaveQkvOp()
{
    return {
        .name = "deinterleave_qkv",
        .group = Op::Group::MoveElements,

        .description = "Sorts a fused projection that is stored head by head (q k v q k v) into all queries, "
                       "all keys and all values, ready for `split`. With fewer key heads, each group is its "
                       "queries, one key and one value.",
        .arguments = fusedQkvArguments(),
        .example = {{{96, 64}}, "deinterleave_qkv: {heads: 4, kv_heads: 1}", {{96, 64}}},
        .apply = deinterleaveQkv,
        .invert = interleaveQkv,
    };
}

} // namespace tensorgraft
