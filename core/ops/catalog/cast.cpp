#include "core/tensor/cast.h"
#include "core/ops/op.h"
#include "core/ops/rounded.h"

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    return {cast(unrounded(call.input()), parseDType(call.text("dtype")))};
}

Tensors invert(const OpCall &call)
{
    const DType original = call.original().dtype();
    const DType stored = call.input()->dtype();
    if (stored != original &&
        (bitsOf(stored) <= bitsOf(original) || (isFloating(original) && !isFloating(stored))))
        call.tell({Diagnostic::Severity::Warning, "op",
                   "the dtype is restored, but not the precision that the cast lost"});
    return {cast(call.input(), original)};
}

} // namespace

Op castOp()
{
    return {
        .name = "cast",
        .group = Op::Group::Arithmetic,
        .description =
            "Changes the dtype, bit for bit as torch does. It wins over `--dtype`, `output.dtype` and the "
            "target's dtype. Values that do not fit are reported.",
        .arguments = {{"dtype", OpArgument::Type::Text, "Torch's name, such as `bfloat16`.", {}, true}},
        .example = {{{8, 4}}, "cast: float16", {{8, 4}}},
        .apply = apply,
        .invert = invert,
    };
}

} // namespace tensorgraft
