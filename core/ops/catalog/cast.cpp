#include "core/tensor/cast.h"
#include "core/ops/op.h"
#include "core/ops/rounded.h"

#include <fmt/core.h>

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
    if ((isFloating(original) && !isFloating(stored)) || (isInteger(original) && stored == DType::Bool)) {
        call.tell(
            {Diagnostic::Severity::Problem, "ambiguous",
             fmt::format("many {} values give the same {}, so undoing the cast does not give the original's "
                         "values; take this tensor from the original",
                         dtypeName(original), dtypeName(stored))});
    } else if (stored != original && !isInteger(stored) && bitsOf(stored) <= bitsOf(original)) {
        call.tell({Diagnostic::Severity::Warning, "op",
                   "the dtype is restored, but not the precision that the cast lost"});
    }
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
            "target's dtype. It is a problem when a value overflows, when an infinity or a NaN is lost, "
            "and when a whole tensor turns to zero. An attention mask, which holds only zeros and values of "
            "-1e8 or less, may become minus infinity. `--reverse` restores the dtype, and is a problem after "
            "a "
            "cast that cut off fractions or made booleans.",
        .arguments = {{"dtype", OpArgument::Type::Text, "Torch's name, such as `bfloat16`.", {}, true}},
        .example = {{{8, 4}}, "cast: float16", {{8, 4}}},
        .apply = apply,
        .invert = invert,
    };
}

} // namespace tensorgraft
