#include "core/base/error.h"
#include "core/base/text.h"
#include "core/recipe/expression.h"
#include "core/recipe/functions.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

namespace tensorgraft {
namespace {

using Kind = Expression::Kind;

/// Bounds the work of one expression together with those that its names stand for. Per thread,
/// because a Scope starts those evaluations by itself.
class Budget {
public:
    Budget()
    {
        if (s_depth == 0)
            s_spent = 0;
        if (s_depth == maxDepth)
            throw Error("the expression nests too deeply");
        ++s_depth;
    }
    Budget(const Budget &) = delete;
    Budget &operator=(const Budget &) = delete;
    ~Budget() { --s_depth; }

    static void spend(std::int64_t amount)
    {
        s_spent += amount;
        if (s_spent > 5 * maxValueLength)
            throw Error("the expression takes too much time or memory");
    }

private:
    static constexpr int maxDepth = 150;
    static inline thread_local int s_depth = 0;
    static inline thread_local std::int64_t s_spent = 0;
};

class LoopScope final : public Scope {
public:
    LoopScope(const Scope &outer, const std::string &name, SharedValue item)
        : m_outer(outer), m_name(name), m_item(std::move(item))
    {
    }

    SharedValue lookup(const std::string &name) const override
    {
        return name == m_name ? m_item : m_outer.lookup(name);
    }
    Value call(const std::string &function, const Value::List &arguments) const override
    {
        return m_outer.call(function, arguments);
    }
    std::optional<std::string> capturedText(const std::string &name) const override
    {
        return name == m_name ? std::nullopt : m_outer.capturedText(name);
    }
    void throwIfStopped() const override { m_outer.throwIfStopped(); }

private:
    const Scope &m_outer;
    const std::string &m_name;
    SharedValue m_item;
};

const Value &element(const Value &container, const Value &index)
{
    if (container.isMap()) {
        const std::string name = asKeyText(index);
        if (const Value *found = container.find(name))
            return *found;
        std::vector<std::string> names;
        for (const Field &field : container.asMap())
            names.push_back(field.name);
        throw Error(
            fmt::format("there is no field '{}'; the nearest is '{}'", name, nearestName(name, names)));
    }
    const Value::List &items = container.asList();
    const std::int64_t position = index.asInteger();
    if (position < -std::ssize(items) || position >= std::ssize(items))
        throw Error(fmt::format("{} has no item {}", describe(container), position));
    return items[position < 0 ? position + std::ssize(items) : position];
}

SharedValue refer(const Expression &expression, const Scope &scope)
{
    const Budget budget;
    if (expression.kind == Kind::Name)
        return scope.lookup(expression.text);
    if (expression.kind != Kind::Index)
        return std::make_shared<Value>(evaluate(expression, scope));
    SharedValue container = refer(expression.operands[0], scope);
    return {container, &element(*container, evaluate(expression.operands[1], scope))};
}

Value slice(const Value &whole, const Value &start, const Value &stop)
{
    const std::int64_t length = whole.isText() ? std::ssize(whole.asText()) : std::ssize(whole.asList());
    const auto position = [&](const Value &bound, std::int64_t open) {
        const std::int64_t at = bound.isNull() ? open : bound.asInteger();
        return std::clamp<std::int64_t>(at < 0 ? at + length : at, 0, length);
    };
    const std::int64_t begin = position(start, 0);
    const std::int64_t end = std::max(begin, position(stop, length));
    if (whole.isText())
        return whole.asText().substr(begin, end - begin);
    return Value::List(whole.asList().begin() + begin, whole.asList().begin() + end);
}

/// Keys and values alternate; a repeated key keeps its place and takes the later value.
Value mapOf(Value::List pairs)
{
    Value::Map fields;
    std::unordered_map<std::string, std::size_t> positions;
    for (std::size_t i = 0; i < pairs.size(); i += 2) {
        const auto [known, isNew] = positions.try_emplace(asKeyText(pairs[i]), fields.size());
        if (isNew)
            fields.push_back({known->first, {}});
        fields[known->second].value = std::move(pairs[i + 1]);
    }
    return fields;
}

Value comprehension(const Expression &loop, const Scope &scope)
{
    const std::size_t yielded = loop.operands.size() - 2;
    const SharedValue items = refer(loop.operands[yielded], scope);
    Value::List results;
    for (const Value &item : items->asList()) {
        scope.throwIfStopped();
        const LoopScope inner(scope, loop.text, {items, &item});
        if (!isTrue(evaluate(loop.operands.back(), inner)))
            continue;
        for (std::size_t i = 0; i < yielded; ++i)
            results.push_back(evaluate(loop.operands[i], inner));
    }
    return yielded == 2 ? mapOf(std::move(results)) : Value(std::move(results));
}

Value operation(const Expression &expression, const Scope &scope)
{
    const std::string &op = expression.text;
    Value left = evaluate(expression.operands[0], scope);
    if (op == "not")
        return !isTrue(left);
    if (op == "and" || op == "or")
        return isTrue(left) == (op == "or") ? std::move(left) : evaluate(expression.operands[1], scope);
    return applyOperator(op, left, evaluate(expression.operands[1], scope));
}

std::string formatted(const Expression &expression, const Scope &scope)
{
    std::string text;
    for (const Expression &part : expression.operands) {
        const auto captured = part.kind == Kind::Name ? scope.capturedText(part.text) : std::nullopt;
        text += captured ? *captured : asKeyText(evaluate(part, scope));
    }
    return text;
}

Value compute(const Expression &expression, const Scope &scope)
{
    const auto operands = [&] {
        Value::List values;
        for (const Expression &operand : expression.operands)
            values.push_back(evaluate(operand, scope));
        return values;
    };
    switch (expression.kind) {
    case Kind::Literal: return expression.value;
    case Kind::Name:
    case Kind::Index: return *refer(expression, scope);
    case Kind::Operator: return operation(expression, scope);
    case Kind::Conditional:
        return evaluate(expression.operands[isTrue(evaluate(expression.operands[1], scope)) ? 0 : 2], scope);
    case Kind::List: return operands();
    case Kind::Map: return mapOf(operands());
    case Kind::Comprehension: return comprehension(expression, scope);
    case Kind::Format: return formatted(expression, scope);
    case Kind::Slice: {
        const Value::List parts = operands();
        return slice(parts[0], parts[1], parts[2]);
    }
    case Kind::Call: break;
    }
    const Value::List arguments = operands();
    scope.throwIfStopped();
    std::optional<Value> result = callPureFunction(expression.text, arguments);
    return result ? std::move(*result) : scope.call(expression.text, arguments);
}

} // namespace

Value evaluate(const Expression &expression, const Scope &scope)
{
    const Budget budget;
    Value result = compute(expression, scope);
    Budget::spend(weightOf(result));
    return result;
}

bool isTrue(const Value &value)
{
    for (const std::string_view word : {"no", "off", "false"}) {
        if (value.isText() && lowerCase(value.asText()) == word)
            throw Error(fmt::format("{} is text, and would count as true; write false", describe(value)));
    }
    if (value.isNumber())
        return value.asNumber() != 0;
    return value.isBool()   ? value.asBool()
           : value.isText() ? !value.asText().empty()
           : value.isList() ? !value.asList().empty()
                            : value.isMap() && !value.asMap().empty();
}

std::string asKeyText(const Value &value)
{
    if (value.isText())
        return value.asText();
    if (value.isInteger())
        return std::to_string(value.asInteger());
    throw Error(fmt::format("expected text or a whole number, found {}{}", describe(value),
                            value.isReal() ? " (// divides whole numbers)" : ""));
}

} // namespace tensorgraft
