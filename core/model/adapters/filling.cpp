#include "core/model/adapters/filling.h"

#include "core/ops/element_wise.h"
#include "core/ops/low_rank.h"
#include "core/ops/parts.h"
#include "core/ops/rounded.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

using Method = AdaptedModule::Method;

Tensors tensorsOf(const AdaptedModule &module)
{
    Tensors tensors;
    for (const Composite::Part &part : module.storedParts())
        tensors.push_back(part.tensor);
    return tensors;
}

/// The same module, keeping all of the target's own tensors.
AdaptedModule emptied(AdaptedModule module)
{
    for (Composite::Part *part : module.parts())
        part->tensor = nullptr;
    return module;
}

double knownScale(const ModuleChange &change, std::string_view side)
{
    if (!change.module.obstacle.empty())
        throw Error(fmt::format("in the {}, {}", side, change.module.obstacle));
    const std::optional<double> scale = change.module.scale(change.target);
    if (!scale)
        throw Error(fmt::format(
            "the {}'s adapter has the shape of its alpha and no value; use the file itself", side));
    return *scale;
}

TensorPtr scaled(const TensorPtr &tensor, double from, double to)
{
    if (from == to)
        return tensor;
    if (to == 0)
        throw Error("the target's adapter has an alpha of zero; give it another");
    return rounded(elementWise(Function::Multiply, tensor, from / to), tensor->dtype());
}

/// Further ranks that are zero change nothing.
TensorPtr padded(const TensorPtr &half, std::size_t axis, std::int64_t rank)
{
    const std::int64_t lacking = rank - half->shape()[axis];
    if (lacking == 0)
        return half;
    return concatenated(
        {half, constantTensor(half->dtype(), withSizes(half->shape(), axis, 1, {lacking}), 0)}, axis);
}

bool holdsExactly(DType dtype, double number)
{
    return readDoubles(*constantTensor(dtype, {}, number), 0, 1)[0] == number;
}

void checkAlike(const ModuleChange &from, const ModuleChange &to)
{
    const bool hasMagnitudes = !from.module.magnitude.key.empty();
    if (from.module.method != to.module.method || hasMagnitudes == to.module.magnitude.key.empty()) {
        throw Error(fmt::format("the source's adapter is {} and the target's is {}, and neither follows from "
                                "the other without the base; use a target of the same kind",
                                from.module.encoding(), to.module.encoding()));
    }
    if (from.isTransposed != to.isTransposed || from.experts() != to.experts() ||
        !to.module.mid.key.empty() || (hasMagnitudes && from.magnitudeAxis() != to.magnitudeAxis())) {
        throw Error("the target's adapter is laid out otherwise (fan_in_fan_out, experts, a middle factor, "
                    "or the axis "
                    "of its magnitudes); write rules for its tensors");
    }
    if (from.module.method == Method::LowRank &&
        (from.target.rank > to.target.rank || (from.target.rank < to.target.rank && to.experts() > 1))) {
        throw Error(
            fmt::format("the source's adapter has rank {} and the target's {}; use a target of the same rank",
                        from.target.rank, to.target.rank));
    }
}

} // namespace

Tensors partsMeaning(const ModuleChange &from, const ModuleChange &to)
{
    AdaptedModule made = emptied(to.module);
    if (from.module.method == Method::Tokens && to.module.method == Method::Tokens) {
        if (from.module.tokens != to.module.tokens)
            throw Error(
                "the adapters train different tokens; use a target with the same trainable_token_indices");
        made.rows.tensor = from.module.rows.tensor;
        return tensorsOf(made);
    }
    const double scale = knownScale(from, "source");
    const TensorPtr &alpha = to.module.alpha.tensor;
    // An alpha that a config repeats must stay.
    const bool writesAlpha = alpha && !to.module.fanInFanOut && to.module.obstacle.empty();
    double targetScale = writesAlpha ? scale : knownScale(to, "target");
    checkAlike(from, to);
    if (to.module.method == Method::Bias) {
        made.bias.tensor = scaled(from.module.bias.tensor, scale, targetScale);
        return tensorsOf(made);
    }
    if (writesAlpha) {
        const auto rank = static_cast<double>(to.target.rank);
        const bool isHeld = holdsExactly(alpha->dtype(), scale * rank);
        made.alpha.tensor = constantTensor(alpha->dtype(), alpha->shape(), isHeld ? scale * rank : 1);
        targetScale = isHeld ? scale : 1 / rank;
    }
    const std::int64_t rank = to.target.rank * to.experts();
    made.down.tensor = padded(rounded(wholeDown(from.module), from.module.down.tensor->dtype()), 0, rank);
    made.up.tensor = padded(scaled(from.module.up.tensor, scale, targetScale), 1, rank);
    made.magnitude.tensor = from.module.magnitude.tensor;
    if (made.magnitude.tensor)
        made.magnitude.tensor = reshaped(made.magnitude.tensor, to.module.magnitude.tensor->shape());
    return tensorsOf(made);
}

Tensors partsChangingNothing(const TensorPtr &base, const ModuleChange &to)
{
    if (!to.module.others.empty() && !to.module.obstacle.empty())
        throw Error(fmt::format("in the target, {}", to.module.obstacle));
    AdaptedModule made = emptied(to.module);
    for (const auto role : {&AdaptedModule::up, &AdaptedModule::bias}) {
        if (const TensorPtr &own = (to.module.*role).tensor)
            (made.*role).tensor = constantTensor(own->dtype(), own->shape(), 0);
    }
    if (const TensorPtr &own = to.module.magnitude.tensor)
        made.magnitude.tensor =
            rounded(reshaped(normsAlong(base, to.magnitudeAxis()), own->shape()), own->dtype());
    if (to.module.rows.tensor) {
        if (!to.module.obstacle.empty())
            throw Error(fmt::format("in the target, {}", to.module.obstacle));
        made.rows.tensor = selected(base, 0, to.module.tokens);
    }
    return tensorsOf(made);
}

} // namespace tensorgraft
