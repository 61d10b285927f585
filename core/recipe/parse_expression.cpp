#include "core/base/error.h"
#include "core/base/text.h"
#include "core/recipe/expression.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace tensorgraft {
namespace {

using Kind = Expression::Kind;

constexpr std::size_t maxLength = 2000;
constexpr int maxNesting = 60;

bool isNameCharacter(char c)
{
    return isDigit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

Expression literal(Value value)
{
    return {.value = std::move(value)};
}

template <typename... Operands>
Expression node(Kind kind, std::string_view text, Operands... operands)
{
    Expression expression{kind, std::string(text)};
    (expression.operands.push_back(std::move(operands)), ...);
    return expression;
}

/// Recursive descent, from the loosest binding to the tightest.
class Parser {
public:
    Parser(std::string_view text, int depth) : m_rest(text), m_depth(depth) {}

    Expression whole()
    {
        Expression expression = conditional();
        if (!trimmed(m_rest).empty())
            fail(accept("=") ? "'==' to compare, not '='," : "an operator or the end");
        return expression;
    }

private:
    [[noreturn]] void fail(std::string_view expected) const
    {
        const std::string_view rest = trimmed(m_rest);
        throw Error(fmt::format("expected {} {}", expected,
                                rest.empty() ? "at the end" : fmt::format("before '{}'", rest)));
    }

    bool sees(std::string_view token)
    {
        m_rest = trimmed(m_rest);
        return m_rest.starts_with(token) && !(isNameCharacter(token[0]) && m_rest.size() > token.size() &&
                                              isNameCharacter(m_rest[token.size()]));
    }

    bool accept(std::string_view token)
    {
        const bool seen = sees(token);
        m_rest.remove_prefix(seen ? token.size() : 0);
        return seen;
    }

    std::string_view acceptOneOf(std::initializer_list<std::string_view> tokens)
    {
        const auto *found =
            std::ranges::find_if(tokens, [this](std::string_view token) { return accept(token); });
        return found == tokens.end() ? std::string_view() : *found;
    }

    void expect(std::string_view token)
    {
        if (!accept(token))
            fail(fmt::format("'{}'", token));
    }

    Expression nested(Expression (Parser::*rule)())
    {
        if (++m_depth > maxNesting)
            throw Error("it nests too deeply");
        Expression expression = (this->*rule)();
        --m_depth;
        return expression;
    }

    Expression any() { return nested(&Parser::conditional); }

    Expression conditional()
    {
        Expression value = disjunction();
        if (!accept("if"))
            return value;
        Expression condition = disjunction();
        expect("else");
        return node(Kind::Conditional, {}, std::move(value), std::move(condition), any());
    }

    Expression leftToRight(std::initializer_list<std::string_view> operators, Expression (Parser::*operand)())
    {
        Expression left = (this->*operand)();
        for (std::string_view op; !(op = acceptOneOf(operators)).empty();)
            left = node(Kind::Operator, op, std::move(left), (this->*operand)());
        return left;
    }

    Expression disjunction() { return leftToRight({"or"}, &Parser::conjunction); }
    Expression conjunction() { return leftToRight({"and"}, &Parser::negation); }
    Expression negation()
    {
        return accept("not") ? node(Kind::Operator, "not", nested(&Parser::negation)) : comparison();
    }

    std::string_view comparator()
    {
        if (accept("not")) {
            expect("in");
            return "not in";
        }
        return acceptOneOf({"==", "!=", "<=", ">=", "<", ">", "in"});
    }

    /// `a < b < c` is `a < b and b < c`.
    Expression comparison()
    {
        Expression left = sum();
        const std::string_view op = comparator();
        if (op.empty())
            return left;
        const std::string_view fromRight = m_rest;
        Expression result = node(Kind::Operator, op, std::move(left), sum());
        if (comparator().empty())
            return result;
        // Nested chains would double the tree at each level.
        constexpr int costOfChain = 8;
        m_rest = fromRight;
        m_depth += costOfChain;
        result = node(Kind::Operator, "and", std::move(result), nested(&Parser::comparison));
        return result;
    }

    Expression sum() { return leftToRight({"+", "-"}, &Parser::product); }
    Expression product() { return leftToRight({"*", "//", "/", "%"}, &Parser::signedPower); }

    Expression signedPower()
    {
        if (const std::string_view sign = acceptOneOf({"-", "+"}); !sign.empty())
            return node(Kind::Operator, sign, literal(0), nested(&Parser::signedPower));
        Expression base = postfix();
        return accept("**") ? node(Kind::Operator, "**", std::move(base), nested(&Parser::signedPower))
                            : std::move(base);
    }

    Expression postfix()
    {
        Expression value = atom();
        while (true) {
            if (accept("[")) {
                value = subscript(std::move(value));
                expect("]");
            } else if (accept(".")) {
                const std::string_view field = name();
                value = accept("(") ? withItems(node(Kind::Call, field, std::move(value)), ")")
                                    : node(Kind::Index, {}, std::move(value), literal(field));
            } else {
                return value;
            }
        }
    }

    Expression subscript(Expression whole)
    {
        Expression start = sees(":") ? literal({}) : any();
        if (!accept(":"))
            return node(Kind::Index, {}, std::move(whole), std::move(start));
        Expression stop = sees("]") || sees(":") ? literal({}) : any();
        Expression step = accept(":") && !sees("]") ? any() : literal({});
        return node(Kind::Slice, {}, std::move(whole), std::move(start), std::move(stop), std::move(step));
    }

    /// What follows a `for`: `a`, or `i, (a, b)`.
    Expression loopTarget()
    {
        Expression targets{Kind::List};
        do {
            const bool isGroup = accept("(");
            targets.operands.push_back(isGroup ? nested(&Parser::loopTarget) : node(Kind::Name, name()));
            if (isGroup)
                expect(")");
        } while (accept(","));
        return targets.operands.size() == 1 ? std::move(targets.operands[0]) : std::move(targets);
    }

    Expression comprehension(Expression entry)
    {
        Expression result = node(Kind::Comprehension, {}, std::move(entry));
        for (std::string_view word; !(word = acceptOneOf({"for", "if"})).empty();) {
            if (word == "if") {
                result.operands.push_back(nested(&Parser::disjunction));
                continue;
            }
            Expression target = loopTarget();
            expect("in");
            result.operands.push_back(node(Kind::Loop, {}, std::move(target), nested(&Parser::disjunction)));
        }
        return result;
    }

    /// Appends operands up to `close`. The first may be followed by a `for` instead of by others.
    Expression withItems(Expression parent, std::string_view close)
    {
        const bool isMap = parent.kind == Kind::Map;
        for (bool first = true; !accept(close); first = false) {
            std::vector<Expression> item;
            item.push_back(any());
            if (isMap) {
                expect(":");
                item.push_back(any());
            }
            if (first && sees("for")) {
                Expression loop = comprehension({isMap ? Kind::Map : Kind::List, {}, {}, std::move(item)});
                expect(close);
                if (parent.kind != Kind::Call)
                    return loop;
                parent.operands.push_back(std::move(loop));
                break;
            }
            std::ranges::move(item, std::back_inserter(parent.operands));
            if (!accept(",") && !sees(close))
                fail(fmt::format("',' or '{}'", close));
        }
        return parent;
    }

    Expression atom()
    {
        if (accept("(")) {
            Expression inner = any();
            if (sees("for"))
                inner = comprehension(node(Kind::List, {}, std::move(inner)));
            if (accept(","))
                return withItems(node(Kind::List, {}, std::move(inner)), ")");
            expect(")");
            return inner;
        }
        if (accept("["))
            return withItems(node(Kind::List, {}), "]");
        if (accept("{"))
            return withItems(node(Kind::Map, {}), "}");
        if (m_rest.starts_with("f'") || m_rest.starts_with("f\"")) {
            m_rest.remove_prefix(1);
            return formatted(quoted());
        }
        if (sees("'") || sees("\""))
            return literal(quoted());
        if (!m_rest.empty() && (isDigit(m_rest[0]) || m_rest[0] == '.'))
            return number();
        if (const std::string_view word = acceptOneOf({"True", "true", "False", "false"}); !word.empty())
            return literal(word.size() == 4);
        if (!acceptOneOf({"None", "null"}).empty())
            return literal({});
        const std::string_view word = name();
        return accept("(") ? withItems(node(Kind::Call, word), ")") : node(Kind::Name, word);
    }

    std::string_view name()
    {
        m_rest = trimmed(m_rest);
        const std::string_view word =
            m_rest.substr(0, std::ranges::find_if_not(m_rest, isNameCharacter) - m_rest.begin());
        constexpr std::array keywords = {"if", "else", "and", "or", "not", "in", "for"};
        if (word.empty() || isDigit(word[0]) || std::ranges::count(keywords, word) > 0)
            fail("a name or a value");
        m_rest.remove_prefix(word.size());
        return word;
    }

    Expression number()
    {
        double real = 0;
        const auto [end, error] = std::from_chars(m_rest.data(), m_rest.data() + m_rest.size(), real);
        if (error != std::errc())
            fail("a number");
        const std::string_view digits = m_rest.substr(0, end - m_rest.data());
        m_rest.remove_prefix(digits.size());
        const std::optional<std::int64_t> integer = parseInteger(digits);
        return literal(integer ? Value(*integer) : Value(real));
    }

    std::string quoted()
    {
        std::string text;
        for (std::size_t i = 1; i < m_rest.size(); ++i) {
            if (m_rest[i] == m_rest[0]) {
                m_rest.remove_prefix(i + 1);
                return text;
            }
            const bool escape = m_rest[i] == '\\' && i + 1 < m_rest.size();
            if (escape && m_rest[i + 1] == 'n')
                text += '\n', ++i;
            else
                text +=
                    m_rest[escape && std::string_view("\\'\"").find(m_rest[i + 1]) != std::string_view::npos
                               ? ++i
                               : i];
        }
        throw Error(fmt::format("the quote {} is not closed", m_rest[0]));
    }

    Expression formatted(const std::string &text) const
    {
        Expression result{Kind::Format};
        for (std::string_view rest = text; !rest.empty();) {
            const std::size_t open = std::min(rest.find('{'), rest.size());
            result.operands.push_back(literal(rest.substr(0, open)));
            if (open == rest.size())
                break;
            const std::size_t close = rest.find('}', open);
            if (close == std::string_view::npos)
                throw Error("a '{' in an f-string is not closed");
            result.operands.push_back(Parser(rest.substr(open + 1, close - open - 1), m_depth + 1).whole());
            rest.remove_prefix(close + 1);
        }
        return result;
    }

    std::string_view m_rest;
    int m_depth;
};

} // namespace

Expression parseExpression(std::string_view text)
{
    if (text.size() > maxLength)
        throw Error(fmt::format("an expression is longer than {} characters", maxLength));
    try {
        return Parser(text, 0).whole();
    } catch (const Error &error) {
        throw Error(fmt::format("in the expression '{}': {}", trimmed(text), error.what()));
    }
}

} // namespace tensorgraft
