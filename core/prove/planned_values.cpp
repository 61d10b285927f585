#include "core/prove/planned_values.h"

#include "core/base/text.h"
#include "core/ops/rounded.h"
#include "core/recipe/format_recipe.h"
#include "core/tensor/cast.h"

#include <algorithm>
#include <cmath>

namespace tensorgraft {

std::string makingOf(const PlannedTensor &planned, const Recipe &recipe)
{
    const std::string &expression = planned.expression;
    std::string making = expression + '\n' + joinText(planned.sources, "\n") + '\n';
    if (!planned.beforeFinalCast)
        return making + "failed";
    if (expression.find(" | ") != std::string::npos || planned.origin == PlannedTensor::Origin::Initialised)
        making += std::to_string(recipe.seed);
    if (planned.origin == PlannedTensor::Origin::Initialised)
        making += " initialised";
    if (planned.rule >= 0) {
        const Rule &rule = recipe.rules[planned.rule];
        // A split takes its sizes from the target, so where a middle part begins depends on the others.
        if (rule.to.size() > 2 && expression.find(" | part ") != std::string::npos)
            making += '\n' + joinText(rule.to, "\n");
        // The sources list a repeated key once.
        if (rule.from.size() > planned.sources.size())
            making += '\n' + joinText(rule.from, "\n");
    }

    // An expression is for people: it leaves out most inputs of a long join, and the end of a long one.
    constexpr std::size_t longestWhole = 1000;
    if (expression.size() < longestWhole && expression.find(" more]") == std::string::npos)
        return making;
    if (planned.rule < 0)
        return making + recipe.hash;
    for (const OpStep &op : recipe.rules[planned.rule].ops)
        making += '\n' + formatOp(op) + op.when;
    const bool hasExpressions = std::ranges::any_of(recipe.rules[planned.rule].ops, [](const OpStep &op) {
        return !op.when.empty() || formatOp(op).find('<') != std::string::npos;
    });
    return hasExpressions ? making + recipe.hash : making;
}

TensorPtr valuesOf(const PlannedTensor *planned)
{
    return planned && planned->beforeFinalCast && planned->beforeFinalCast->hasData()
               ? planned->beforeFinalCast
               : nullptr;
}

bool haveSameValues(const TensorPtr &a, const TensorPtr &b, Extent extent, const Context &context)
{
    if (!a || !b || !a->hasData() || !b->hasData() || a->shape() != b->shape())
        return false;
    if (a == b)
        return true;
    const Context quiet{context.stop, context.device};
    if (!isReal(a->dtype()) || !isReal(b->dtype()))
        return a->dtype() == b->dtype() &&
               std::ranges::equal(a->readAll(quiet).as<char>(), b->readAll(quiet).as<char>());
    const double tolerance = isFloating(a->dtype()) ? 1e-6 : 0;
    const auto isClose = [&](double x, double y) {
        return x == y || (std::isfinite(y) && std::abs(x - y) <= tolerance * std::abs(y));
    };
    const std::int64_t block = extent == Extent::Whole ? blockBytes / 8 : 8192;
    const auto agreeFrom = [&](std::int64_t first) {
        quiet.throwIfStopped();
        const std::int64_t count = std::min(block, a->count() - first);
        return std::ranges::equal(readDoubles(*unrounded(a), first, count, quiet),
                                  readDoubles(*unrounded(b), first, count, quiet), isClose);
    };
    if (extent == Extent::Ends)
        return agreeFrom(0) && agreeFrom(std::max<std::int64_t>(0, a->count() - block));
    for (std::int64_t first = 0; first < a->count(); first += block) {
        if (!agreeFrom(first))
            return false;
    }
    return true;
}

} // namespace tensorgraft
