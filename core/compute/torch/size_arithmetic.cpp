#include "core/compute/torch/size_arithmetic.h"

#include "core/base/checked.h"

#include <cmath>
#include <optional>

namespace tensorgraft::compute {
namespace {

using c10::Scalar;
using Result = std::optional<Scalar>;

Result ofOne(std::string_view function, const Scalar &a)
{
    if (function == "pos")
        return a;
    if (function == "neg")
        return a.isFloatingPoint() ? Scalar(-a.toDouble()) : Scalar(checkedMultiply(a.toLong(), -1));
    if (function == "sym_not")
        return a.toDouble() == 0;
    if (function == "sym_float")
        return a.toDouble();
    if (function == "sym_int" || function == "trunc")
        return a.toLong();
    if (function == "sym_sqrt")
        return std::sqrt(a.toDouble());
    return {};
}

template <typename Number>
Result compared(std::string_view function, Number a, Number b)
{
    const std::pair<std::string_view, Scalar> answers[] = {
        {"eq", a == b},
        {"ne", a != b},
        {"lt", a < b},
        {"le", a <= b},
        {"gt", a > b},
        {"ge", a >= b},
        {"sym_max", std::max(a, b)},
        {"sym_min", std::min(a, b)},
    };
    for (const auto &[name, answer] : answers) {
        if (name == function)
            return answer;
    }
    return {};
}

Result ofReals(std::string_view function, double a, double b)
{
    if (function == "add")
        return a + b;
    if (function == "sub")
        return a - b;
    if (function == "mul")
        return a * b;
    if (function == "truediv")
        return a / b;
    if (function == "pow")
        return std::pow(a, b);
    if (function != "floordiv" && function != "mod")
        return compared(function, a, b);
    double remainder = std::fmod(a, b);
    if (remainder != 0 && (remainder < 0) != (b < 0))
        remainder += b;
    return function == "mod" ? remainder : std::round((a - remainder) / b);
}

std::int64_t power(std::int64_t base, std::int64_t exponent)
{
    if (exponent == 0)
        return 1;
    const std::int64_t half = power(base, exponent / 2);
    return checkedMultiply(checkedMultiply(half, half), exponent % 2 == 1 ? base : 1);
}

Result ofIntegers(std::string_view function, std::int64_t a, std::int64_t b)
{
    if (function == "add")
        return checkedAdd(a, b);
    if (function == "sub")
        return checkedAdd(a, checkedMultiply(b, -1));
    if (function == "mul")
        return checkedMultiply(a, b);
    if (function == "and_")
        return a & b;
    if (function == "or_")
        return a | b;
    if (function == "pow" && b >= 0)
        return power(a, b);
    if (function == "lshift" && b >= 0)
        return checkedMultiply(a, power(2, b));
    if (function == "rshift" && b >= 0)
        return a >> std::min<std::int64_t>(b, 63);
    if (function == "pow" || function == "truediv")
        return ofReals(function, static_cast<double>(a), static_cast<double>(b));
    if (function != "floordiv" && function != "mod")
        return compared(function, a, b);
    if (b == -1)
        return function == "mod" ? 0 : checkedMultiply(a, -1);
    const bool roundedUp = a % b != 0 && (a < 0) != (b < 0);
    return function == "mod" ? a % b + (roundedUp ? b : 0) : a / b - (roundedUp ? 1 : 0);
}

Result ofTwo(std::string_view function, const Scalar &a, const Scalar &b)
{
    if ((function == "truediv" || function == "floordiv" || function == "mod") && b.toDouble() == 0)
        throw Error("a size is divided by zero");
    if (a.isFloatingPoint() || b.isFloatingPoint())
        return ofReals(function, a.toDouble(), b.toDouble());
    const Result result = ofIntegers(function, a.toLong(), b.toLong());
    const bool isLogic = a.isBoolean() && b.isBoolean() && (function == "and_" || function == "or_");
    return isLogic ? Scalar(result->toBool()) : result;
}

} // namespace

c10::Scalar computeWithSizes(std::string_view function, const std::vector<c10::Scalar> &operands)
{
    Result result;
    if (operands.size() == 1)
        result = ofOne(function, operands[0]);
    else if (operands.size() == 2)
        result = ofTwo(function, operands[0], operands[1]);
    else if (operands.size() == 3 && function == "sym_ite")
        result = operands[operands[0].toBool() ? 1 : 2];
    if (!result)
        throw Error("it is no arithmetic on sizes that is known here");
    return *result;
}

} // namespace tensorgraft::compute
