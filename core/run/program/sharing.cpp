#include "core/run/program/sharing.h"

#include <algorithm>

namespace tensorgraft {
namespace {

using compute::GraphNode;
using compute::GraphValue;
using compute::Operand;
using Kind = Sharing::Kind;

bool isAmong(std::string_view name, std::initializer_list<std::string_view> names)
{
    return std::ranges::count(names, name) > 0;
}

bool isGiven(const Operand *operand)
{
    return operand && operand->kind != Operand::Kind::None;
}

bool isTrue(const Operand *flag)
{
    return flag && flag->integer != 0;
}

/// For an op that copies only if it must.
Kind ifStridesAllow(Kind kind, const GraphValue &base, const GraphValue &result)
{
    // A copy is contiguous, and a contiguous view in the same order has a contiguous base.
    if (base.isContiguous == true || result.isContiguous == false)
        return kind;
    return base.isContiguous && result.isContiguous ? Kind::None : Kind::Unclear;
}

Kind ofConversion(const GraphNode &node, const GraphValue &base, const GraphValue &result)
{
    constexpr std::int64_t contiguousFormat = 0;
    constexpr std::int64_t preserveFormat = 1;
    if (base.dtype != result.dtype || isTrue(node.find("copy")))
        return Kind::None;
    const Operand *format = node.find("memory_format");
    const bool isContiguous = compute::baseNameOf(node.op) == "contiguous";
    if (isContiguous && (!isGiven(format) || format->integer == contiguousFormat))
        return ifStridesAllow(Kind::Same, base, result);
    if (!isGiven(format) || format->integer == preserveFormat)
        return Kind::Same;
    const bool wasMoved =
        base.isContiguous && result.isContiguous && base.isContiguous != result.isContiguous;
    return wasMoved ? Kind::None : Kind::Unclear;
}

Kind kindOf(const GraphNode &node, bool schemaShares, const GraphValue &base, const GraphValue &result)
{
    const std::string_view name = compute::baseNameOf(node.op);
    if (isAmong(name, {"to", "type_as", "contiguous"}))
        return ofConversion(node, base, result);
    if (isAmong(name, {"dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"})) {
        const Operand *rate = node.find("p");
        return isTrue(node.find("train")) && rate && rate->real != 0 ? Kind::None : Kind::Same;
    }
    if (isAmong(name, {"reshape", "reshape_as", "flatten", "ravel"}))
        return ifStridesAllow(Kind::Reshaped, base, result);
    if (isAmong(name, {"view", "view_as", "_unsafe_view", "unflatten", "squeeze", "unsqueeze"}) &&
        base.dtype == result.dtype)
        return Kind::Reshaped;
    if (isAmong(name, {"alias", "detach", "lift_fresh", "positive", "resolve_conj", "resolve_neg"}))
        return Kind::Same;
    if (isAmong(name, {"expand", "expand_as", "broadcast_to"}))
        return base.exportedShape == result.exportedShape ? Kind::View : Kind::Unclear;
    if (isAmong(name, {"as_strided", "unfold", "sum_to_size", "atleast_1d", "atleast_2d", "atleast_3d",
                       "broadcast_tensors", "meshgrid"}))
        return Kind::Unclear;
    if (const Operand *tensors = node.find("tensors");
        name == "einsum" && tensors && tensors->items.size() == 1)
        return Kind::Unclear;
    return schemaShares || name.starts_with("unsafe_") ? Kind::View : Kind::None;
}

} // namespace

Sharing sharingOf(const GraphNode &node, std::size_t result, const compute::OpTraits &traits,
                  const std::vector<GraphValue> &values)
{
    if (node.arguments.empty() || traits.shared.empty())
        return {};
    const std::string &shared = traits.shared[std::min(result, traits.shared.size() - 1)];
    const Operand *base = node.find(shared.empty() ? "tensors" : shared);
    if (base && base->kind == Operand::Kind::List)
        base = result < base->items.size() ? &base->items[result] : nullptr;
    else if (!base)
        base = &node.arguments.front().operand;
    if (!base || base->kind != Operand::Kind::Value || !values[base->integer].isTensor ||
        !values[node.results[result]].isTensor)
        return {};
    return {kindOf(node, !shared.empty(), values[base->integer], values[node.results[result]]),
            static_cast<compute::ValueId>(base->integer)};
}

} // namespace tensorgraft
