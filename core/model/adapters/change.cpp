#include "core/model/adapters/change.h"

#include "core/ops/arithmetic.h"
#include "core/ops/low_rank.h"
#include "core/ops/parts.h"
#include "core/ops/rounded.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <numeric>
#include <span>

namespace tensorgraft {
namespace {

using Method = AdaptedModule::Method;

constexpr std::int64_t maxTableRows = 100'000'000;

Error misfit(const Shape &made, const Shape &base)
{
    return Error(fmt::format(
        "the adapter is for a weight of {}, but the base's is {}; use the base that it was trained on",
        formatShape(made), formatShape(base)));
}

/// Kohya's files may hold a kernel flat, and one library has a 1×1 convolution where another is linear.
void checkFit(const Shape &shape, const Shape &base)
{
    const bool isFlattened = std::min(shape.size(), base.size()) == 2 && shape[0] == base[0] &&
                             elementCount(shape) == elementCount(base);
    const bool isOneExpert = base == withSizes(shape, 0, 0, {1});
    if (shape != base && !isFlattened && !isOneExpert)
        throw misfit(shape, base);
}

/// One for each expert.
std::vector<LowRankChange> productsOf(const ModuleChange &change)
{
    const TensorPtr scale = scaleOf(change);
    const TensorPtr down = wholeDown(change.module);
    const TensorPtr &up = change.module.up.tensor;
    const std::int64_t experts = change.experts();
    if (experts == 1)
        return {lowRankChange(down, up, scale, change.isTransposed && down->rank() == 2)};
    // A has the experts one after another, and B has them in turn.
    const std::int64_t rank = change.target.rank;
    std::vector<LowRankChange> each;
    each.reserve(experts);
    for (std::int64_t expert = 0; expert < experts; ++expert) {
        each.push_back(lowRankChange(sliced(down, 0, expert * rank, rank),
                                     sliced(up, 1, expert, rank, experts), scale, change.isTransposed));
    }
    return each;
}

/// The changes are all of low rank, and are added in one pass.
TensorPtr withProducts(const TensorPtr &weight, std::span<const ModuleChange> changes)
{
    std::vector<std::vector<LowRankChange>> byExpert(changes[0].experts());
    for (const ModuleChange &change : changes) {
        const std::vector<LowRankChange> each = productsOf(change);
        checkFit(each.size() == 1 ? each[0].shape : withSizes(each[0].shape, 0, 0, {std::ssize(each)}),
                 weight->shape());
        for (std::size_t expert = 0; expert < each.size(); ++expert)
            byExpert.at(expert).push_back(each[expert]);
    }
    if (byExpert.size() == 1)
        return withChanges(weight, byExpert[0]);
    Tensors experts = unstacked(widened(weight), 0);
    for (std::size_t expert = 0; expert < experts.size(); ++expert)
        experts[expert] = unrounded(withChanges(experts[expert], byExpert.at(expert)));
    return stacked(experts, 0);
}

TensorPtr withRows(const TensorPtr &table, const AdaptedModule &module)
{
    const Shape &shape = table->shape();
    const TensorPtr &rows = module.rows.tensor;
    if (shape.size() != 2 || shape[0] > maxTableRows ||
        rows->shape() != Shape{std::ssize(module.tokens), shape[1]}) {
        throw Error(fmt::format("the adapter's rows, {}, do not fit its {} tokens and a table of {}; use the "
                                "config and the base that it was trained with",
                                formatShape(rows->shape()), module.tokens.size(), formatShape(shape)));
    }
    std::vector<std::int64_t> positions(shape[0]);
    std::iota(positions.begin(), positions.end(), 0);
    std::int64_t next = shape[0];
    for (const std::int64_t token : module.tokens) {
        if (token < 0 || token >= shape[0])
            throw Error(fmt::format(
                "the adapter trains token {}, but the base has {}; add the tokens to the base first", token,
                shape[0]));
        positions[token] = next++;
    }
    return selected(concatenated(widenedAlike({table, rows}), 0), 0, std::move(positions));
}

} // namespace

std::int64_t ModuleChange::experts() const
{
    const TensorPtr &down = module.down.tensor;
    return down && down->rank() > 0 && target.rank > 0 ? down->shape()[0] / target.rank : 1;
}

Value ModuleChange::settings() const
{
    Value all = Value::Map();
    if (module.method == Method::Tokens)
        all.set("tokens", Value::listOf(module.tokens));
    if (module.method == Method::LowRank || module.method == Method::Bias)
        all.set("scale", module.obstacle.empty() ? valueOrNull(module.scale(target)) : Value());
    if (module.method == Method::LowRank) {
        all.set("rank", target.rank);
        all.set("transposed", isTransposed);
    }
    if (!module.magnitude.key.empty())
        all.set("magnitudes", module.hasMagnitudePerInput ? "inputs" : "outputs");
    return all;
}

ModuleChange ModuleChange::withParts(const Tensors &parts, std::size_t &next) const
{
    ModuleChange other = *this;
    for (Composite::Part *part : other.module.parts()) {
        if (next == parts.size() || (part->tensor && !parts[next]))
            throw Error("a part of the adapter is missing");
        part->tensor = parts[next++];
    }
    // A config would go on stating the old rank.
    if (module.method == Method::LowRank && module.obstacle.empty() &&
        rankOfHalves(*other.module.down.tensor, *other.module.up.tensor) != target.rank * experts())
        throw Error(
            fmt::format("the adapter's rank is no longer {}, and its scale depends on that", target.rank));
    return other;
}

ModuleChange changeOf(const AdaptedModule &module)
{
    return {module, module.targets[0], module.isEmbedding || module.fanInFanOut.value_or(false)};
}

TensorPtr wholeDown(const AdaptedModule &module)
{
    const TensorPtr &down = module.down.tensor;
    const TensorPtr &mid = module.mid.tensor;
    if (!mid)
        return down;
    const std::int64_t rank = down->shape()[0];
    const std::int64_t inputs = down->shape()[1];
    if (mid->rank() < 3 || mid->shape()[0] != rank || mid->shape()[1] != rank ||
        down->count() != rank * inputs) {
        throw Error(fmt::format(
            "the adapter's middle factor, {}, does not fit its down half, {}; save the adapter again",
            formatShape(mid->shape()), formatShape(down->shape())));
    }
    return mappedAlong(mid, 1, reshaped(down, {rank, inputs}));
}

TensorPtr scaleOf(const ModuleChange &change)
{
    const AdaptedModule &module = change.module;
    if (!module.obstacle.empty())
        throw Error(module.obstacle);
    const std::optional<double> scale = module.scale(change.target);
    if (!module.alpha.tensor && !scale)
        throw Error("the adapter has the shape of its alpha and no value; use the file itself");
    if (!module.alpha.tensor)
        return constantTensor(DType::Float64, {}, *scale);
    return elementWise(Function::Multiply, reshaped(cast(module.alpha.tensor, DType::Float64), {}),
                       module.factor / rankDivisor(change.target.rank, module.isRankStabilised));
}

TensorPtr addend(const ModuleChange &change)
{
    const AdaptedModule &module = change.module;
    if (module.method == Method::Tokens && module.obstacle.empty())
        throw Error("the adapter's rows replace those of its base; give the base as the first source");
    if (module.method == Method::Bias) {
        const TensorPtr scale = scaleOf(change);
        const TensorPtr bias = widened(module.bias.tensor);
        return elementWise(Function::Multiply, {bias, cast(scale, bias->dtype())});
    }
    Tensors each;
    for (const LowRankChange &product : productsOf(change))
        each.push_back(product.values());
    return each.size() == 1 ? each[0] : stacked(each, 0);
}

TensorPtr changed(const TensorPtr &base, const std::vector<ModuleChange> &changes)
{
    if (changes.empty())
        return base;
    for (const ModuleChange &change : changes) {
        if (!change.module.obstacle.empty())
            throw Error(change.module.obstacle);
    }
    if (!isFloating(base->dtype()) || isFloat8(base->dtype())) {
        throw Error(fmt::format("the base's weight is {}, which cannot take an adapter's change; convert the "
                                "base with --dtype first",
                                dtypeName(base->dtype())));
    }
    const auto isPlain = [&](const ModuleChange &change) {
        return change.module.method == Method::LowRank && !change.module.magnitude.tensor &&
               change.experts() == changes[0].experts();
    };
    if (std::ranges::all_of(changes, isPlain))
        return rounded(withProducts(base, changes), base->dtype());
    TensorPtr result = base;
    for (const ModuleChange &change : changes) {
        if (change.module.method == Method::Tokens) {
            result = withRows(result, change.module);
            continue;
        }
        if (change.module.method == Method::Bias) {
            checkFit(change.module.bias.tensor->shape(), base->shape());
            result = elementWise(Function::Add, {result, reshaped(addend(change), base->shape())});
            continue;
        }
        const TensorPtr alone = withProducts(base, {&change, 1});
        result = unrounded(result == base ? alone : withProducts(result, {&change, 1}));
        // As in PEFT, the norms are those that the adapter was trained with, before any other was merged.
        if (const TensorPtr &magnitude = change.module.magnitude.tensor)
            result = elementWise(Function::Multiply,
                                 {result, magnitudeFactors(alone, magnitude, change.magnitudeAxis())});
    }
    return rounded(result, base->dtype());
}

} // namespace tensorgraft
