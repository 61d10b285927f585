#include "core/base/error.h"
#include "core/base/text.h"
#include "core/recipe/budget.h"
#include "core/recipe/lookups.h"
#include "core/recipe/sequences.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

namespace tensorgraft {
namespace {

using Kind = Expression::Kind;

class LoopScope final : public Scope {
public:
    LoopScope(const Scope &outer, const Expression &target, const SharedValue &item) : m_outer(outer)
    {
        bind(target, item);
    }

    SharedValue lookup(const std::string &name) const override
    {
        const SharedValue *item = find(name);
        return item ? *item : m_outer.lookup(name);
    }
    SharedValue call(const std::string &function, const Value::List &arguments) const override
    {
        return m_outer.call(function, arguments);
    }
    TextPositions &positions() const override { return m_outer.positions(); }
    std::optional<std::string> capturedText(const std::string &name) const override
    {
        return find(name) ? std::nullopt : m_outer.capturedText(name);
    }
    void throwIfStopped() const override { m_outer.throwIfStopped(); }

private:
    void bind(const Expression &target, const SharedValue &item)
    {
        Budget::spend(1);
        if (target.kind == Kind::Name) {
            m_items.emplace_back(target.text, item);
            return;
        }
        if (!item->isList() || item->asList().size() != target.operands.size())
            throw Error(fmt::format("{} cannot be unpacked into {}", describe(*item),
                                    counted(std::ssize(target.operands), "name")));
        for (std::size_t i = 0; i < target.operands.size(); ++i)
            bind(target.operands[i], {item, &item->asList()[i]});
    }

    const SharedValue *find(const std::string &name) const
    {
        const auto found = std::find_if(m_items.rbegin(), m_items.rend(),
                                        [&](const auto &item) { return item.first == name; });
        return found == m_items.rend() ? nullptr : &found->second;
    }

    const Scope &m_outer;
    std::vector<std::pair<std::string_view, SharedValue>> m_items;
};

Value::List valuesOf(std::span<const Expression> expressions, const Scope &scope)
{
    Value::List values;
    for (const Expression &expression : expressions)
        values.push_back(evaluate(expression, scope));
    return values;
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

/// Appends what the entry gives for each turn of the loops among `clauses`.
void runClauses(const Expression &entry, std::span<const Expression> clauses, const Scope &scope,
                Value::List &results)
{
    for (; !clauses.empty() && clauses[0].kind != Kind::Loop; clauses = clauses.subspan(1)) {
        if (!isTrue(evaluate(clauses[0], scope)))
            return;
    }
    if (clauses.empty()) {
        for (const Expression &part : entry.operands)
            results.push_back(evaluate(part, scope));
        return;
    }
    const SharedValue items = refer(clauses[0].operands[1], scope);
    for (std::size_t i = 0; i < (items->isMap() ? items->asMap().size() : items->asList().size()); ++i) {
        scope.throwIfStopped();
        const SharedValue item = items->isMap() ? std::make_shared<const Value>(items->asMap()[i].name)
                                                : SharedValue(items, &items->asList()[i]);
        runClauses(entry, clauses.subspan(1), LoopScope(scope, clauses[0].operands[0], item), results);
    }
}

Value comprehension(const Expression &expression, const Scope &scope)
{
    const Expression &entry = expression.operands[0];
    Value::List results;
    runClauses(entry, std::span(expression.operands).subspan(1), scope, results);
    return entry.kind == Kind::Map ? mapOf(std::move(results)) : Value(std::move(results));
}

Value operation(const Expression &expression, const Scope &scope)
{
    const std::string &op = expression.text;
    Value left = evaluate(expression.operands[0], scope);
    if (op == "not")
        return !isTrue(left);
    if (op == "and" || op == "or")
        return isTrue(left) == (op == "or") ? std::move(left) : evaluate(expression.operands[1], scope);
    if (op == "in" || op == "not in")
        return contains(refer(expression.operands[1], scope), left, scope) == (op == "in");
    return applyOperator(op, left, evaluate(expression.operands[1], scope));
}

std::string formatted(const Expression &expression, const Scope &scope)
{
    std::string text;
    for (const Expression &part : expression.operands) {
        if (part.kind == Kind::Literal && part.value.isText()) {
            text += part.value.asText();
            continue;
        }
        const auto captured = part.kind == Kind::Name ? scope.capturedText(part.text) : std::nullopt;
        text += captured ? *captured : asKeyText(evaluate(part, scope));
    }
    return text;
}

/// Of a function that is not pure, and may give a value that exists already.
SharedValue resultOfCall(const Expression &call, const Scope &scope)
{
    scope.throwIfStopped();
    if (std::ranges::count(lookupFunctions, call.text) == 0)
        return scope.call(call.text, valuesOf(call.operands, scope));
    std::vector<SharedValue> arguments;
    arguments.reserve(call.operands.size());
    for (const Expression &operand : call.operands)
        arguments.push_back(refer(operand, scope));
    return callLookup(call.text, arguments, scope);
}

const Expression &branchOf(const Expression &conditional, const Scope &scope)
{
    return conditional.operands[isTrue(evaluate(conditional.operands[1], scope)) ? 0 : 2];
}

Value compute(const Expression &expression, const Scope &scope)
{
    const std::span operands(expression.operands);
    switch (expression.kind) {
    case Kind::Literal:
    case Kind::Loop: return expression.value;
    case Kind::Name: return *scope.lookup(expression.text);
    case Kind::Index: return *refer(expression, scope);
    case Kind::Operator: return operation(expression, scope);
    case Kind::Conditional: return evaluate(branchOf(expression, scope), scope);
    case Kind::List: return valuesOf(operands, scope);
    case Kind::Map: return mapOf(valuesOf(operands, scope));
    case Kind::Comprehension: return comprehension(expression, scope);
    case Kind::Format: return formatted(expression, scope);
    case Kind::Slice: {
        const SharedValue whole = refer(operands[0], scope);
        const Value::List bounds = valuesOf(operands.subspan(1), scope);
        Budget::spend(whole->isText() ? weightOf(*whole) : 0);
        return sliced(*whole, bounds[0], bounds[1], bounds[2]);
    }
    case Kind::Call: break;
    }
    if (!isPureFunction(expression.text))
        return *resultOfCall(expression, scope);
    scope.throwIfStopped();
    return callPureFunction(expression.text, valuesOf(operands, scope));
}

} // namespace

SharedValue refer(const Expression &expression, const Scope &scope)
{
    const Kind kind = expression.kind;
    if (kind != Kind::Name && kind != Kind::Index && kind != Kind::Conditional &&
        (kind != Kind::Call || isPureFunction(expression.text)))
        return std::make_shared<Value>(evaluate(expression, scope));
    const Budget budget;
    Budget::spend(1);
    if (kind == Kind::Name)
        return scope.lookup(expression.text);
    if (kind == Kind::Conditional)
        return refer(branchOf(expression, scope), scope);
    if (kind == Kind::Call)
        return resultOfCall(expression, scope);
    const SharedValue container = refer(expression.operands[0], scope);
    return element(container, evaluate(expression.operands[1], scope), scope);
}

Value evaluate(const Expression &expression, const Scope &scope)
{
    // Plain text, such as a whole tokenizer, is no work to be bounded.
    if (expression.kind == Expression::Kind::Literal && expression.value.isText())
        return expression.value;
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
