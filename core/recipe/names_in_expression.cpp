#include "core/recipe/expression.h"

#include <algorithm>
#include <span>

namespace tensorgraft {
namespace {

using Kind = Expression::Kind;
using Names = std::vector<std::string>;

/// `bound` holds the names of the loops around the expression.
void collect(const Expression &expression, Kind kind, Names &bound, Names &found)
{
    if (expression.kind == kind && std::ranges::count(found, expression.text) == 0 &&
        (kind != Kind::Name || std::ranges::count(bound, expression.text) == 0)) {
        found.push_back(expression.text);
    }
    if (expression.kind == Kind::Loop) {
        collect(expression.operands[1], kind, bound, found);
        std::ranges::move(namesIn(expression.operands[0]), std::back_inserter(bound));
    } else if (expression.kind == Kind::Comprehension) {
        const std::size_t outer = bound.size();
        for (const Expression &clause : std::span(expression.operands).subspan(1))
            collect(clause, kind, bound, found);
        collect(expression.operands[0], kind, bound, found);
        bound.resize(outer);
    } else {
        for (const Expression &operand : expression.operands)
            collect(operand, kind, bound, found);
    }
}

Names collect(const Expression &expression, Kind kind)
{
    Names bound;
    Names found;
    collect(expression, kind, bound, found);
    return found;
}

} // namespace

Names namesIn(const Expression &expression)
{
    return collect(expression, Kind::Name);
}

Names functionsIn(const Expression &expression)
{
    return collect(expression, Kind::Call);
}

} // namespace tensorgraft
