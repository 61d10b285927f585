#include "core/match/rules/index_formula.h"

#include "core/base/text.h"

#include <fmt/core.h>

#include <array>
#include <set>
#include <utility>

namespace tensorgraft::matching {
namespace {

std::string offsetText(std::int64_t offset)
{
    return offset == 0 ? "" : fmt::format("{:+}", offset);
}

/// Finds formulas for the rows of one skeleton.
class Solver {
public:
    Solver(Columns columns, const Context &context)
        : m_inputs(columns.inputs), m_patterns(columns.patterns), m_across(columns.across), m_context(context)
    {
    }

    std::vector<IndexFormula> solve(const Rows &rows, const OtherKeys &otherKeys, bool literal) const;

private:
    std::string nameOf(std::size_t column, const std::vector<std::size_t> &varying) const;
    std::optional<std::string> expression(const Rows &rows, std::size_t column, std::size_t input,
                                          const std::string &name) const;
    std::optional<std::string> blockExpression(const Rows &rows, std::size_t column,
                                               const std::vector<std::size_t> &varying) const;
    std::optional<IndexFormula> single(const Rows &rows, const OtherKeys &otherKeys,
                                       const std::vector<std::size_t> &varying) const;
    std::vector<IndexFormula> byValue(const Rows &rows, const OtherKeys &otherKeys, std::size_t column,
                                      bool literal) const;
    std::vector<IndexFormula> byRuns(const Rows &rows, const OtherKeys &otherKeys, std::size_t column) const;

    std::size_t m_inputs;
    std::size_t m_patterns;
    int m_across;
    const Context &m_context;
};

bool varies(const Rows &rows, std::size_t column)
{
    return std::ranges::any_of(
        rows, [&](const Row *row) { return row->numbers[column] != rows.front()->numbers[column]; });
}

std::string Solver::nameOf(std::size_t column, const std::vector<std::size_t> &varying) const
{
    const auto index = std::ranges::find(varying, column) - varying.begin();
    if (std::cmp_equal(column, m_across))
        return "e";
    return index < 5 ? std::string(1, "ijkmn"[index]) : fmt::format("i{}", index);
}

/// The column as a linear function of an input, or the other way round.
std::optional<std::string> Solver::expression(const Rows &rows, std::size_t column, std::size_t input,
                                              const std::string &name) const
{
    const Numbers &first = rows.front()->numbers;
    const auto other =
        std::ranges::find_if(rows, [&](const Row *row) { return row->numbers[input] != first[input]; });
    const std::int64_t dx = (*other)->numbers[input] - first[input];
    const std::int64_t dy = (*other)->numbers[column] - first[column];
    bool hasThird = false;
    for (const Row *row : rows) {
        const std::int64_t x = row->numbers[input] - first[input];
        if (dy == 0 || (row->numbers[column] - first[column]) * dx != x * dy)
            return std::nullopt;
        hasThird = hasThird || (x != 0 && x != dx);
    }
    if (column < m_patterns)
        return dx == dy && first[column] == first[input] ? std::optional(name) : std::nullopt;
    if (dx == dy)
        return name + offsetText(first[column] - first[input]);
    // Any two points lie on a line.
    if (!hasThird && std::cmp_not_equal(input, m_across))
        return std::nullopt;
    if (dy % dx == 0) {
        const std::int64_t offset = first[column] - dy / dx * first[input];
        return dy == -dx ? fmt::format("{}-{}", offset, name)
                         : fmt::format("{}*{}{}", dy / dx, name, offsetText(offset));
    }
    if (dx % dy != 0 || dx / dy < 0)
        return std::nullopt;
    const std::int64_t offset = dx / dy * first[column] - first[input];
    return fmt::format("{}//{}", offset == 0 ? name : "(" + name + offsetText(offset) + ")", dx / dy);
}

/// The different values of a column, but no more than `most`.
std::set<std::int64_t> valuesIn(const Rows &rows, std::size_t column, std::size_t most)
{
    std::set<std::int64_t> values;
    for (std::size_t i = 0; i < rows.size() && values.size() < most; ++i)
        values.insert(rows[i]->numbers[column]);
    return values;
}

/// The one amount by which the column exceeds `guess` in every row.
template <typename Guess>
std::optional<std::int64_t> offsetFrom(const Rows &rows, std::size_t column, const Guess &guess)
{
    const auto excess = [&](const Row *row) { return row->numbers[column] - guess(row->numbers); };
    const bool holds =
        std::ranges::all_of(rows, [&](const Row *row) { return excess(row) == excess(rows.front()); });
    return holds ? std::optional(excess(rows.front())) : std::nullopt;
}

/// Where one model counts its layers through, and the other in blocks of one size: `i//2`, `i%2`, `2*i+j`.
std::optional<std::string> Solver::blockExpression(const Rows &rows, std::size_t column,
                                                   const std::vector<std::size_t> &varying) const
{
    constexpr std::int64_t largestBlock = 16;
    // Fewer rows than two blocks and a bit show no pattern.
    for (std::int64_t size = 2; size <= largestBlock && 2 * size < std::ssize(rows); ++size) {
        for (const std::size_t x : varying) {
            const bool showsPattern = valuesIn(rows, x, 4).size() == 4;
            for (std::int64_t shift = 0; shift < size && showsPattern; ++shift) {
                const std::string name =
                    shift == 0 ? nameOf(x, varying) : "(" + nameOf(x, varying) + offsetText(shift) + ")";
                if (const auto by =
                        offsetFrom(rows, column, [&](const Numbers &n) { return (n[x] + shift) / size; }))
                    return fmt::format("{}//{}{}", name, size, offsetText(*by));
                if (const auto by =
                        offsetFrom(rows, column, [&](const Numbers &n) { return (n[x] + shift) % size; }))
                    return fmt::format("{}%{}{}", name, size, offsetText(*by));
            }
            for (const std::size_t y : varying) {
                if (const auto by =
                        offsetFrom(rows, column, [&](const Numbers &n) { return size * n[x] + n[y]; }))
                    return fmt::format("{}*{}+{}{}", size, nameOf(x, varying), nameOf(y, varying),
                                       offsetText(*by));
            }
        }
    }
    return std::nullopt;
}

/// A condition on one input that holds for all the rows, and for none of the other keys.
std::optional<std::string> conditionFor(const Rows &rows, const OtherKeys &otherKeys, std::size_t column,
                                        const std::string &name)
{
    const std::set<std::int64_t> values = valuesIn(rows, column, rows.size());
    const std::int64_t low = *values.begin();
    const std::int64_t high = *values.rbegin();
    const std::int64_t stride = *std::next(values.begin()) - low;
    const bool strided =
        std::ranges::all_of(values, [&](std::int64_t value) { return (value - low) % stride == 0; });
    std::array<std::string, 3> clauses;
    for (const Numbers *otherKey : otherKeys) {
        if (column >= otherKey->size())
            return std::nullopt;
        const std::int64_t value = (*otherKey)[column];
        if (strided && (value - low) % stride != 0)
            clauses[2] = fmt::format("{} % {} == {}", name, stride, low % stride);
        else if (value < low)
            clauses[0] = fmt::format("{} >= {}", name, low);
        else if (value > high)
            clauses[1] = fmt::format("{} <= {}", name, high);
        else
            return std::nullopt;
    }
    Words used(clauses.begin(), clauses.end());
    std::erase(used, "");
    return joinText(used, " and ");
}

std::optional<IndexFormula> Solver::single(const Rows &rows, const OtherKeys &otherKeys,
                                           const std::vector<std::size_t> &varying) const
{
    m_context.throwIfStopped();
    IndexFormula formula{.rows = rows};
    const Numbers &first = rows.front()->numbers;
    std::size_t next = 0;
    for (std::size_t column = 0; column < first.size(); ++column) {
        std::optional<std::string> cell;
        if (!varies(rows, column))
            cell = std::to_string(first[column]);
        else if (column < m_inputs)
            cell = "<" + nameOf(column, varying) + ">";
        // Inputs are tried in turn, so that equal columns keep their order.
        for (std::size_t tried = 0; !cell && tried < varying.size(); ++tried) {
            const std::size_t input = varying[next++ % varying.size()];
            if (const auto text = expression(rows, column, input, nameOf(input, varying)))
                cell = "<" + *text + ">";
        }
        if (const auto text =
                cell || column < m_patterns ? std::nullopt : blockExpression(rows, column, varying))
            cell = "<" + *text + ">";
        if (!cell)
            return std::nullopt;
        formula.cells.push_back(*cell);
    }
    OtherKeys caught = otherKeys;
    for (std::size_t column = 0; column < m_inputs; ++column) {
        if (std::ranges::count(varying, column) == 0)
            std::erase_if(caught, [&](const Numbers *key) {
                return column < key->size() && (*key)[column] != first[column];
            });
    }
    if (caught.empty() || varying.empty())
        return formula;
    for (const std::size_t column : varying) {
        if (const auto when = conditionFor(rows, caught, column, nameOf(column, varying))) {
            formula.when = *when;
            return formula;
        }
    }
    return std::nullopt;
}

std::vector<IndexFormula> Solver::byValue(const Rows &rows, const OtherKeys &otherKeys, std::size_t column,
                                          bool literal) const
{
    std::map<std::int64_t, std::pair<Rows, OtherKeys>> parts;
    for (const Row *row : rows)
        parts[row->numbers[column]].first.push_back(row);
    for (const Numbers *otherKey : otherKeys) {
        if (const auto part = parts.find((*otherKey)[column]); part != parts.end())
            part->second.second.push_back(otherKey);
    }
    std::vector<IndexFormula> formulas;
    for (const auto &[value, part] : parts)
        std::ranges::move(solve(part.first, part.second, literal), std::back_inserter(formulas));
    return formulas;
}

/// Where one list of layers is cut into stages: a formula for each stretch in which all numbers rise by 0
/// or 1.
std::vector<IndexFormula> Solver::byRuns(const Rows &rows, const OtherKeys &otherKeys,
                                         std::size_t column) const
{
    Rows sorted = rows;
    std::ranges::sort(sorted, {}, [&](const Row *row) { return row->numbers[column]; });
    const auto stepAt = [&](std::size_t i) {
        Numbers change = sorted[i]->numbers;
        for (std::size_t n = 0; n < change.size(); ++n)
            change[n] -= sorted[i - 1]->numbers[n];
        const bool small = std::ranges::all_of(change, [](std::int64_t by) { return by == 0 || by == 1; });
        return small ? change : Numbers();
    };
    // Only the nearest on either side matter to a stretch without gaps.
    OtherKeys ends = {&sorted.front()->numbers, &sorted.back()->numbers};
    for (const Numbers *otherKey : otherKeys) {
        if ((*otherKey)[column] < (*ends.front())[column])
            ends.front() = otherKey;
        if ((*otherKey)[column] > (*ends.back())[column])
            ends.back() = otherKey;
    }
    std::vector<IndexFormula> formulas;
    for (std::size_t first = 0, last = 0; first < sorted.size(); first = last) {
        for (last = first + 1;
             last < sorted.size() && !stepAt(last).empty() && stepAt(last) == stepAt(first + 1);)
            ++last;
        const Rows run(sorted.begin() + static_cast<std::ptrdiff_t>(first),
                       sorted.begin() + static_cast<std::ptrdiff_t>(last));
        std::optional<IndexFormula> formula = run.size() > 1 ? single(run, {}, {column}) : std::nullopt;
        if (!formula) {
            std::ranges::move(byValue(run, {}, column, true), std::back_inserter(formulas));
            continue;
        }
        OtherKeys outside = ends;
        std::erase_if(outside, [&](const Numbers *end) {
            return end == &run.front()->numbers || end == &run.back()->numbers;
        });
        formula->when = *conditionFor(run, outside, column, nameOf(column, {column}));
        formulas.push_back(*formula);
    }
    return formulas;
}

std::vector<IndexFormula> Solver::solve(const Rows &rows, const OtherKeys &otherKeys, bool literal) const
{
    m_context.throwIfStopped();
    std::vector<std::size_t> varying;
    for (std::size_t column = 0; column < m_inputs; ++column) {
        if (varies(rows, column))
            varying.push_back(column);
    }
    std::vector<std::size_t> divisible = varying;
    std::erase(divisible, m_across);
    if (!literal || divisible.empty()) {
        if (const auto formula = single(rows, otherKeys, varying))
            return {*formula};
    }
    // Trying every way to divide costs the factorial of the columns.
    if (literal || rows.size() > 2000 || divisible.size() > 3)
        divisible.resize(std::min<std::size_t>(divisible.size(), 1));
    std::vector<IndexFormula> best;
    // Copies of one source, or a stack whose parts are not evenly numbered.
    for (std::size_t i = 0; divisible.empty() && i < rows.size(); ++i)
        best.push_back(*single({rows[i]}, {}, {}));
    for (const std::size_t column : divisible) {
        std::vector<IndexFormula> formulas = varying.size() == 1 && !literal
                                                 ? byRuns(rows, otherKeys, column)
                                                 : byValue(rows, otherKeys, column, literal);
        if (best.empty() || formulas.size() < best.size())
            best = std::move(formulas);
    }
    return best;
}

} // namespace

std::vector<IndexFormula> indexFormulasFor(const Rows &rows, const OtherKeys &otherKeys, Columns columns,
                                           bool literal, const Context &context)
{
    return Solver(columns, context).solve(rows, otherKeys, literal);
}

} // namespace tensorgraft::matching
