#include "core/ops/op.h"

#include "core/base/text.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

Value checkType(const OpArgument &argument, const Value &value)
{
    switch (argument.type) {
    case OpArgument::Type::Integer: return value.asInteger();
    case OpArgument::Type::Number: return value.isInteger() ? value : value.asNumber();
    case OpArgument::Type::Boolean: return value.asBool();
    case OpArgument::Type::Integers:
        return value.isInteger() ? Value::List{value} : Value::listOf(value.asIntegers());
    case OpArgument::Type::Any: return value;
    case OpArgument::Type::Text: break;
    }
    if (!argument.choices.empty() && std::ranges::count(argument.choices, value.asText()) == 0) {
        throw Error(fmt::format("{} is not one of {}; the nearest is '{}'", describe(value),
                                joinText(argument.choices, ", "),
                                nearestName(value.asText(), argument.choices)));
    }
    return value.asText();
}

} // namespace

const Value &OpCall::argument(std::string_view name) const
{
    if (const Value *value = arguments.find(name))
        return *value;
    throw Error(fmt::format("'{}' must be given, since the shapes do not settle it", name));
}

const Tensor &OpCall::original() const
{
    if (targets.empty())
        throw Error("the recipe does not state the original sizes; give the original with --target");
    return *targets.front();
}

const OpArgument *Op::findArgument(std::string_view argumentName) const
{
    const auto found = std::ranges::find(arguments, argumentName, &OpArgument::name);
    return found == arguments.end() ? nullptr : &*found;
}

Value Op::checkArgument(std::string_view argumentName, const Value &value) const
{
    const OpArgument *argument = findArgument(argumentName);
    if (!argument && !takesSizes) {
        if (arguments.empty())
            throw Error(fmt::format("{} takes no arguments", name));
        std::vector<std::string> names;
        names.reserve(arguments.size());
        for (const OpArgument &known : arguments)
            names.emplace_back(known.name);
        throw Error(fmt::format("{} has no argument '{}'; the nearest is '{}'", name, argumentName,
                                nearestName(argumentName, names)));
    }
    try {
        return value.isNull() ? value : argument ? checkType(*argument, value) : Value(value.asInteger());
    } catch (const Error &error) {
        throw Error(fmt::format("'{}' of {}: {}", argumentName, name, error.what()));
    }
}

Value Op::completeArguments(const Value &given) const
{
    Value complete = Value::Map();
    if (!given.isNull()) {
        for (const Field &field : given.asMap()) {
            if (Value checked = checkArgument(field.name, field.value); !checked.isNull())
                complete.set(field.name, std::move(checked));
        }
    }
    for (const OpArgument &argument : arguments) {
        if (complete.find(argument.name))
            continue;
        if (argument.required)
            throw Error(fmt::format("{} needs the argument '{}'", name, argument.name));
        if (!argument.fallback.isNull())
            complete.set(argument.name, argument.fallback);
    }
    return complete;
}

const Op &findOp(std::string_view name)
{
    const auto found = std::ranges::find(allOps(), name, &Op::name);
    if (found != allOps().end())
        return *found;
    std::vector<std::string> names;
    for (const Op &op : allOps())
        names.emplace_back(op.name);
    throw Error(fmt::format("unknown op '{}'; the nearest is '{}'", name, nearestName(name, names)));
}

} // namespace tensorgraft
