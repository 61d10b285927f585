#pragma once

#include "core/base/value.h"

#include <memory>
#include <optional>

namespace tensorgraft {

/// A parsed expression in Python's notation.
struct Expression {
    enum class Kind {
        Literal,
        Name,
        /// `text` is the operator; one operand or two.
        Operator,
        /// operands[0] if operands[1] else operands[2].
        Conditional,
        List,
        /// Keys and values alternate.
        Map,
        Index,
        /// operands[0][operands[1]:operands[2]:operands[3]], where null literals stand for what is left out.
        Slice,
        /// `text` is the function; `a.f(b)` is parsed as `f(a, b)`.
        Call,
        /// operands[0] is a List or a Map of one entry. The others are Loops and conditions, outermost first.
        Comprehension,
        /// for operands[0] in operands[1], where the first is a Name, or a List of such to unpack into.
        Loop,
        /// An f-string: the operands' texts, joined.
        Format,
    };

    Kind kind = Kind::Literal;
    std::string text;
    Value value;
    std::vector<Expression> operands;
};

/// Throws Error, quoting the expression.
Expression parseExpression(std::string_view text);

/// The names that it reads, or the functions that it calls; each once.
std::vector<std::string> namesIn(const Expression &expression);
std::vector<std::string> functionsIn(const Expression &expression);

/// Shared, so that reading one field of a large config does not copy it.
using SharedValue = std::shared_ptr<const Value>;

class TextPositions;

/// What an expression can see beyond the pure functions. Both throw Error.
class Scope {
public:
    virtual ~Scope() = default;

    virtual SharedValue lookup(const std::string &name) const = 0;
    virtual SharedValue call(const std::string &function, const Value::List &arguments) const = 0;
    virtual TextPositions &positions() const = 0;
    /// A capture exactly as it stood in the key, leading zeros and all; empty for any other name.
    virtual std::optional<std::string> capturedText(const std::string & /*name*/) const
    {
        return std::nullopt;
    }
    /// Called in loops. Throws Cancelled.
    virtual void throwIfStopped() const {}
};

/// Throws Error, also when it takes unreasonably long or makes unreasonably large values.
Value evaluate(const Expression &expression, const Scope &scope);
/// The same, but a value that exists already is neither copied nor counted as work.
SharedValue refer(const Expression &expression, const Scope &scope);

/// Python's truth: zero, null and what is empty are false.
bool isTrue(const Value &value);
/// Text or a whole number, as it stands in a key. Anything else would be a slip, and throws Error.
std::string asKeyText(const Value &value);

} // namespace tensorgraft
