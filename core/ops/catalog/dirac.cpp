#include "core/ops/arguments.h"
#include "core/ops/generated.h"
#include "core/ops/op.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <cstring>

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    const Shape &shape = call.input()->shape();
    if (shape.size() < 2 || call.input()->count() == 0 || shape[0] % shape[1] != 0)
        throw Error(fmt::format("{} is no kernel with as many outputs as inputs", formatShape(shape)));
    const std::int64_t window = elementCount(shape, 2, shape.size());
    std::int64_t centre = 0;
    for (std::size_t axis = 2; axis < shape.size(); ++axis)
        centre = centre * shape[axis] + shape[axis] / 2;
    const auto make = [window, centre, inputs = shape[1]](std::int64_t first, std::int64_t count,
                                                          std::byte *out, const Context &) {
        for (std::int64_t i = 0; i < count; ++i) {
            const std::int64_t pair = (first + i) / window;
            const float value =
                (first + i) % window == centre && pair / inputs % inputs == pair % inputs ? 1 : 0;
            std::memcpy(out + i * sizeof(value), &value, sizeof(value));
        }
    };
    return {cast(generatedTensor(DType::Float32, shape, {}, make), call.input()->dtype())};
}

} // namespace

Op diracOp()
{
    return {
        .name = "dirac",
        .group = Op::Group::MakeValues,
        .description =
            "Makes the kernel of the same shape and dtype that passes its input on, as "
            "`torch.nn.init.dirac_` does. The shape is `[out, in / groups, window…]`, with as many outputs "
            "as inputs. Added to a kernel, it takes in a skip connection. The input is not read.",
        .example = {{{16, 16, 3, 3}}, "dirac", {{16, 16, 3, 3}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
