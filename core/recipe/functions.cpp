#include "core/recipe/functions.h"

#include "core/base/checked.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/recipe/lookups.h"
#include "core/recipe/sequences.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace tensorgraft {
namespace {

using List = Value::List;

Value integerArithmetic(std::string_view op, std::int64_t a, std::int64_t b)
{
    if (op == "+" || op == "-")
        return checkedAdd(a, op == "+" ? b : checkedMultiply(b, -1));
    if (op == "*")
        return checkedMultiply(a, b);
    if (op == "**") {
        std::int64_t power = 1;
        // Beyond 64 steps the power has overflowed, or only its sign can still change.
        for (std::int64_t i = 0; i < std::min(b, 64 + b % 2); ++i)
            power = checkedMultiply(power, a);
        return power;
    }
    const std::int64_t truncated = b == -1 ? checkedMultiply(a, -1) : a / b;
    const std::int64_t remainder = a - truncated * b;
    const bool roundedUp = remainder != 0 && (remainder < 0) != (b < 0);
    return op == "//" ? truncated - (roundedUp ? 1 : 0) : remainder + (roundedUp ? b : 0);
}

Value arithmetic(std::string_view op, const Value &left, const Value &right)
{
    const double a = left.asNumber();
    const double b = right.asNumber();
    if (b == 0 && (op[0] == '/' || op == "%"))
        throw Error("division by zero");
    if (left.isInteger() && right.isInteger() && op != "/" && (op != "**" || b >= 0))
        return integerArithmetic(op, left.asInteger(), right.asInteger());
    const double result = op == "+"    ? a + b
                          : op == "-"  ? a - b
                          : op == "*"  ? a * b
                          : op == "/"  ? a / b
                          : op == "//" ? std::floor(a / b)
                          : op == "%"  ? a - b * std::floor(a / b)
                                       : std::pow(a, b);
    if (!std::isfinite(result))
        throw Error(fmt::format("{} {} {} is not a finite number", a, op, b));
    return result;
}

bool less(const Value &a, const Value &b)
{
    if (a.isText() && b.isText())
        return a.asText() < b.asText();
    if (a.isList() && b.isList()) {
        const auto [left, right] = std::ranges::mismatch(a.asList(), b.asList());
        return right != b.asList().end() && (left == a.asList().end() || less(*left, *right));
    }
    return a.isInteger() && b.isInteger() ? a.asInteger() < b.asInteger() : a.asNumber() < b.asNumber();
}

/// A capture of digits is a number, so `i == '0'` would be false without a word.
bool equal(const Value &a, const Value &b)
{
    const auto mixes = [](const Value &number, const Value &text) {
        return number.isInteger() && text.isText() && parseInteger(text.asText());
    };
    if (mixes(a, b) || mixes(b, a))
        throw Error(fmt::format("{} and {} are a number and a text; leave out the quotes, or use str()",
                                describe(a), describe(b)));
    return a == b;
}

Value joinedLists(const List &first, const List &second, std::int64_t secondTimes)
{
    List result = first;
    for (std::int64_t i = 0; i < secondTimes && !second.empty(); ++i)
        result.insert(result.end(), second.begin(), second.end());
    return result;
}

const List &itemsOf(const List &arguments)
{
    const List &items = arguments.size() == 1 ? arguments[0].asList() : arguments;
    if (items.empty())
        throw Error("min and max need at least one value");
    return items;
}

Value wholeNumber(double number)
{
    if (!(std::abs(number) < 9e18))
        throw Error(fmt::format("{} is too large for a whole number", number));
    return static_cast<std::int64_t>(number);
}

Value toInteger(const List &a)
{
    if (!a[0].isText())
        return a[0].isBool()      ? Value(a[0].asBool() ? 1 : 0)
               : a[0].isInteger() ? a[0]
                                  : wholeNumber(a[0].asNumber());
    if (const std::optional<std::int64_t> number = parseInteger(a[0].asText()))
        return *number;
    throw Error(fmt::format("{} is not a whole number", describe(a[0])));
}

Value toReal(const List &a)
{
    if (!a[0].isText())
        return a[0].asNumber();
    const std::string_view text = trimmed(a[0].asText());
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(number))
        throw Error(fmt::format("{} is not a number", describe(a[0])));
    return number;
}

Value integerRoot(const List &a)
{
    const std::int64_t number = a[0].asInteger();
    if (number < 0)
        throw Error("isqrt of a negative number");
    auto root = static_cast<std::int64_t>(std::sqrt(static_cast<double>(number)));
    while (root > 0 && root > number / root)
        --root;
    return root;
}

Value logarithm(const List &a)
{
    if (!(a[0].asNumber() > 0))
        throw Error(fmt::format("{} has no logarithm", describe(a[0])));
    return std::log(a[0].asNumber());
}

Value range(const List &a)
{
    const std::int64_t stop = a[a.size() == 1 ? 0 : 1].asInteger();
    const std::int64_t step = a.size() == 3 ? a[2].asInteger() : 1;
    if (step == 0)
        throw Error("the step of a range cannot be zero");
    List items;
    for (std::int64_t i = a.size() == 1 ? 0 : a[0].asInteger(); step > 0 ? i < stop : i > stop;
         i = checkedAdd(i, step)) {
        items.emplace_back(i);
        requireLength(std::ssize(items));
    }
    return items;
}

Value folded(std::string_view op, Value result, const Value &items)
{
    for (const Value &item : items.asList())
        result = arithmetic(op, result, item);
    return result;
}

Value merged(const List &a)
{
    Value result = a[0].asMap();
    for (const Field &field : a[1].asMap())
        result.set(field.name, field.value);
    return result;
}

Value sorted(const List &a)
{
    List items = a[0].asList();
    std::ranges::stable_sort(items, less);
    return items;
}

struct Function {
    std::string_view name;
    std::size_t least;
    std::size_t most;
    Value (*call)(const List &arguments);
};

constexpr std::size_t many = 1000;

constexpr Function functions[] = {
    {"abs", 1, 1, [](const List &a) { return less(a[0], 0) ? arithmetic("-", 0, a[0]) : a[0]; }},
    {"all", 1, 1, [](const List &a) { return Value(std::ranges::all_of(a[0].asList(), isTrue)); }},
    {"any", 1, 1, [](const List &a) { return Value(std::ranges::any_of(a[0].asList(), isTrue)); }},
    {"endswith", 2, 2, [](const List &a) { return Value(asKeyText(a[0]).ends_with(a[1].asText())); }},
    {"enumerate", 1, 2, enumerated},
    {"fail", 1, 1, [](const List &a) -> Value { throw Error(a[0].asText()); }},
    {"float", 1, 1, toReal},
    {"int", 1, 1, toInteger},
    {"is_list", 1, 1, [](const List &a) { return Value(a[0].isList()); }},
    {"isqrt", 1, 1, integerRoot},
    {"items", 1, 1, pairsOf},
    {"join", 2, 2, joinedBy},
    {"log", 1, 1, logarithm},
    {"max", 1, many, [](const List &a) { return *std::ranges::max_element(itemsOf(a), less); }},
    {"merge", 2, 2, merged},
    {"min", 1, many, [](const List &a) { return *std::ranges::min_element(itemsOf(a), less); }},
    {"prod", 1, 1, [](const List &a) { return folded("*", 1, a[0]); }},
    {"range", 1, 3, range},
    {"replace", 2, 3, replaced},
    {"round", 1, 1, [](const List &a) { return wholeNumber(std::nearbyint(a[0].asNumber())); }},
    {"sorted", 1, 1, sorted},
    {"split", 1, 3, splitAt},
    {"sqrt", 1, 1, [](const List &a) { return arithmetic("**", a[0], 0.5); }},
    {"startswith", 2, 2, [](const List &a) { return Value(asKeyText(a[0]).starts_with(a[1].asText())); }},
    {"str", 1, 1, [](const List &a) { return a[0].isText() ? a[0] : Value(toJson(a[0])); }},
    {"sum", 1, 1, [](const List &a) { return folded("+", 0, a[0]); }},
    {"without", 2, many, withoutSegments},
    {"zip", 2, many, zipped},
};

} // namespace

Value applyOperator(std::string_view op, const Value &left, const Value &right)
{
    if (op == "==" || op == "!=")
        return equal(left, right) == (op == "==");
    if (op[0] == '<' || op[0] == '>')
        return (op[0] == '<' ? less(left, right) : less(right, left)) || (op.size() == 2 && left == right);
    if (op == "+" && left.isText() && right.isText())
        return left.asText() + right.asText();
    if (op == "+" && left.isList())
        return joinedLists(left.asList(), right.asList(), 1);
    if (op == "*" && left.isList()) {
        requireLength(checkedMultiply(weightOf(left) - 1, right.asInteger()));
        return joinedLists({}, left.asList(), right.asInteger());
    }
    if (!left.isNumber() || !right.isNumber())
        throw Error(fmt::format("cannot compute {} {} {}", describe(left), op, describe(right)));
    return arithmetic(op, left, right);
}

bool isPureFunction(std::string_view name)
{
    return std::ranges::find(functions, name, &Function::name) != std::end(functions);
}

Value callPureFunction(std::string_view name, const List &arguments)
{
    const Function &function = *std::ranges::find(functions, name, &Function::name);
    requireArgumentCount(name, arguments.size(), function.least, function.most);
    return function.call(arguments);
}

std::vector<std::string> pureFunctionNames()
{
    std::vector<std::string> names(lookupFunctions.begin(), lookupFunctions.end());
    for (const Function &function : functions)
        names.emplace_back(function.name);
    return names;
}

void requireArgumentCount(std::string_view function, std::size_t count, std::size_t least, std::size_t most)
{
    if (count < least || count > most)
        throw Error(fmt::format("{}() does not take {}", function,
                                counted(static_cast<std::int64_t>(count), "argument")));
}

std::int64_t weightOf(const Value &value)
{
    std::int64_t weight = 1 + (value.isText() ? std::ssize(value.asText()) : 0);
    if (value.isList()) {
        for (const Value &item : value.asList())
            weight += weightOf(item);
    } else if (value.isMap()) {
        for (const Field &field : value.asMap())
            weight += std::ssize(field.name) + weightOf(field.value);
    }
    return weight;
}

} // namespace tensorgraft
