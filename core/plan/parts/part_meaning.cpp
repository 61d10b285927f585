#include "core/plan/parts/part_meaning.h"

#include "core/ops/twin_check.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

/// A loader that keeps only a scale's exponent leaves the codes as they are.
void guardPowersOfTwo(const PartedWeight &weight, Draft &scale)
{
    TensorPtr &tensor = scale.flow.tensor;
    if (!tensor->hasData() || !isFloating(tensor->dtype()))
        return;
    tensor = checkingTwins(
        tensor, tensor, cast(cast(tensor, DType::Float8E8M0FNU), tensor->dtype()),
        {Diagnostic::Severity::Problem, "scaled_float8",
         fmt::format("{}: the target says scale_fmt: ue8m0, and these scales are not all powers of two; let "
                     "rules name the weight and none of its other parts, and add --quantize fp8",
                     weight.key),
         scale.key});
}

/// The weight of the source that all of them are unchanged parts of; otherwise null.
const PartedWeight *originOf(const std::vector<Draft *> &parts, const PlainView &source)
{
    const auto holderOf = [&](const Draft *part) {
        return part->flow.madeBy ? nullptr : source.index().holderOf(source.stored().find(part->sources[0]));
    };
    const PartedWeight *first = holderOf(parts[0]);
    return std::ranges::count(parts, first, holderOf) == std::ssize(parts) ? first : nullptr;
}

/// Parts of one shape may mean other values, as the zero points of GPTQ's two versions do.
void guardValues(const PartedWeight &weight, const std::vector<Draft *> &parts, const PartedWeight &origin)
{
    const Composite &from = *origin.composite;
    const Composite &to = *weight.composite;
    if (!origin.isDecodable || !to.decode || (from.encoding == to.encoding && from.settings == to.settings))
        return;
    Tensors tensors;
    for (const Draft *part : parts)
        tensors.push_back(part->flow.tensor);
    TensorPtr read;
    try {
        read = to.decode(tensors);
    } catch (const Error &) {
        // Parts that do not fit are reported by their shapes.
        return;
    }
    if (!areComparable(*read, *from.value))
        return;
    parts[0]->flow.tensor = checkingTwins(
        tensors[0], read, from.value,
        {Diagnostic::Severity::Problem, "part",
         fmt::format("{}: the target's config gives the parts of {} other values than the source's does; "
                     "change them with ops, or use a target that has it plain",
                     weight.key, origin.description()),
         parts[0]->key});
}

} // namespace

bool areRotatedAlike(const PartedWeight &a, const PartedWeight &b)
{
    return !a.composite->settings.find("rotated") == !b.composite->settings.find("rotated");
}

void guardMeaning(const PartedWeight &weight, const std::vector<Draft *> &parts, const PlainView &source)
{
    if (const PartedWeight *origin = originOf(parts, source))
        guardValues(weight, parts, *origin);
    if (weight.composite->settings.find("scale_fmt"))
        guardPowersOfTwo(weight, *parts.at(1));
}

} // namespace tensorgraft
