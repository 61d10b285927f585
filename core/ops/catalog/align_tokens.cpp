#include "core/ops/arguments.h"
#include "core/ops/element_wise.h"
#include "core/ops/generated.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/ops/rounded.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <map>
#include <mutex>
#include <numeric>

namespace tensorgraft {
namespace {

constexpr std::int64_t maxTokens = 1 << 22;
constexpr std::int32_t lacking = -1;

/// A row that the recipe chooses for a token.
struct ChosenRow {
    /// Empty for zeros.
    std::optional<std::size_t> table;
    std::int64_t row = 0;
    bool isForced = false;
};

/// Several tables, with the tokens first, and where each has the output's tokens.
struct TokenAlignment {
    Tensors tables;
    std::vector<std::vector<std::int32_t>> rows;
    std::map<std::int64_t, ChosenRow> chosen;
    bool hasBase = false;
    std::int64_t width = 0;

    std::int64_t tokens() const { return std::ssize(rows[0]); }

    /// The tables and rows whose mean stands for a token in one table.
    std::vector<std::pair<std::size_t, std::int64_t>> originsOf(std::size_t table, std::int64_t token) const
    {
        const auto choice = chosen.find(token);
        const bool hasOwn = rows[table][token] != lacking;
        if (choice != chosen.end() && (choice->second.isForced || !hasOwn)) {
            if (const ChosenRow &row = choice->second; row.table)
                return {{*row.table, row.row}};
            return {};
        }
        if (hasOwn || (hasBase && rows[0][token] != lacking))
            return {{hasOwn ? table : 0, rows[hasOwn ? table : 0][token]}};
        std::vector<std::pair<std::size_t, std::int64_t>> origins;
        for (std::size_t other = 0; other < rows.size(); ++other) {
            if (rows[other][token] != lacking)
                origins.emplace_back(other, rows[other][token]);
        }
        return origins;
    }

    void readRow(std::size_t table, std::int64_t token, std::int64_t column, std::span<float> out,
                 const Context &context) const
    {
        const auto origins = originsOf(table, token);
        std::ranges::fill(out, 0);
        for (const auto &[from, row] : origins) {
            const std::vector<float> values =
                readFloats(*tables[from], row * width + column, std::ssize(out), context);
            for (std::size_t i = 0; i < out.size(); ++i)
                out[i] += values[i] / static_cast<float>(origins.size());
        }
    }
};

/// One table in the output's order. The rows beyond the tokens hold the mean of the others.
class AlignedTable {
public:
    AlignedTable(std::shared_ptr<const TokenAlignment> alignment, std::size_t table)
        : m_alignment(std::move(alignment)), m_table(table)
    {
    }

    void read(std::int64_t first, std::span<float> out, const Context &context)
    {
        const std::int64_t width = m_alignment->width;
        while (!out.empty()) {
            const std::span<float> part = out.first(std::min(width - first % width, std::ssize(out)));
            if (first / width < m_alignment->tokens())
                m_alignment->readRow(m_table, first / width, first % width, part, context);
            else
                std::copy_n(mean(context).begin() + first % width, part.size(), part.begin());
            first += std::ssize(part);
            out = out.subspan(part.size());
        }
    }

private:
    const std::vector<float> &mean(const Context &context)
    {
        const std::scoped_lock lock(m_mutex);
        if (!m_mean.empty())
            return m_mean;
        std::vector<double> sums(m_alignment->width);
        std::vector<float> row(sums.size());
        for (std::int64_t token = 0; token < m_alignment->tokens(); ++token) {
            context.throwIfStopped();
            m_alignment->readRow(m_table, token, 0, row, context);
            std::ranges::transform(sums, row, sums.begin(), std::plus());
        }
        for (const double sum : sums)
            m_mean.push_back(static_cast<float>(sum / static_cast<double>(m_alignment->tokens())));
        return m_mean;
    }

    std::shared_ptr<const TokenAlignment> m_alignment;
    std::size_t m_table;
    std::mutex m_mutex;
    std::vector<float> m_mean;
};

std::vector<std::int32_t> rowsOfRuns(const Value &runs, std::int64_t available)
{
    std::vector<std::int32_t> rows;
    for (const Value &run : runs.asList()) {
        if (!run.isList() || run.asList().size() != 2)
            throw Error(fmt::format("a run of 'rows' is [first, count], and this is {}", describe(run)));
        const bool isLacking = run.asList()[0].isNull();
        const std::int64_t first = isLacking ? 0 : run.asList()[0].asInteger();
        const std::int64_t count = run.asList()[1].asInteger();
        if (count < 0 || count > maxTokens - std::ssize(rows))
            throw Error(fmt::format("'rows' must list from 0 to {} tokens", maxTokens));
        if (!isLacking && (first < 0 || first > std::min<std::int64_t>(available, INT32_MAX) - count))
            throw Error(fmt::format("the run {} lies outside a table of {} rows", describe(run), available));
        for (std::int64_t i = 0; i < count; ++i)
            rows.push_back(isLacking ? lacking : static_cast<std::int32_t>(first + i));
    }
    return rows;
}

void readChoices(const Value &choices, TokenAlignment &alignment)
{
    for (const Value &choice : choices.asList()) {
        for (const Field &field : choice.asMap()) {
            if (field.name != "token" && field.name != "table" && field.name != "row" &&
                field.name != "force")
                throw Error(fmt::format("a choice has token, table, row and force, and no '{}'", field.name));
        }
        const std::int64_t token = resolveIndex(choice.at("token").asInteger(), {alignment.tokens()}, 0);
        ChosenRow &chosen = alignment.chosen[token];
        chosen.isForced = choice.find("force") && choice.at("force").asBool();
        if (choice.find("table") || choice.find("row")) {
            const std::size_t table =
                resolveIndex(choice.at("table").asInteger(), {std::ssize(alignment.tables)}, 0);
            chosen.table = table;
            chosen.row = resolveIndex(choice.at("row").asInteger(), alignment.tables[table]->shape(), 0);
        }
    }
}

Tensors apply(const OpCall &call)
{
    const Value::List &runs = call.argument("rows").asList();
    if (runs.size() != call.inputs.size())
        throw Error(fmt::format("'rows' has {} lists for {} tables", runs.size(), call.inputs.size()));
    const std::size_t axis = call.axis();
    std::vector<std::size_t> order(call.input()->rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[axis], order[0]);

    const auto alignment = std::make_shared<TokenAlignment>(TokenAlignment{.hasBase = call.flag("base")});
    const Shape others = withSizes(call.input()->shape(), axis, 1, {});
    for (const TensorPtr &input : call.inputs) {
        if (input->rank() != order.size() || withSizes(input->shape(), axis, 1, {}) != others)
            throw Error(fmt::format("{} and {} differ in more than their tokens",
                                    formatShape(call.input()->shape()), formatShape(input->shape())));
        if (widened(input)->dtype() != DType::Float32)
            throw Error("tables are aligned in float32, which would round this float64 one; cast it first");
        alignment->rows.push_back(rowsOfRuns(runs[alignment->tables.size()], input->shape()[axis]));
        alignment->tables.push_back(permuted(unrounded(input), order));
        if (std::ssize(alignment->rows.back()) != alignment->tokens() || alignment->tokens() == 0)
            throw Error("the lists of 'rows' must all add up to one number of tokens");
    }
    alignment->width = elementCount(others);
    if (call.has("choices"))
        readChoices(call.argument("choices"), *alignment);

    Shape shape = alignment->tables[0]->shape();
    shape[0] = call.has("size") ? integerAtLeast(call, "size", alignment->tokens()) : alignment->tokens();
    Tensors aligned;
    for (const TensorPtr &input : call.inputs) {
        const auto make = [table = std::make_shared<AlignedTable>(alignment, aligned.size())](
                              std::int64_t first, std::int64_t count, std::byte *out,
                              const Context &context) {
            table->read(first, {reinterpret_cast<float *>(out), static_cast<std::size_t>(count)}, context);
        };
        aligned.push_back(
            rounded(permuted(generatedTensor(DType::Float32, shape, alignment->tables, make), order),
                    input->dtype()));
    }
    return aligned;
}

} // namespace

Op alignTokensOp()
{
    using enum OpArgument::Type;
    return {
        .name = "align_tokens",
        .group = Op::Group::Adapt,
        .arity = Op::Arity::Split,
        .description =
            "Gives the embeddings of several models the rows of one vocabulary, so that they can be merged. "
            "A "
            "table that lacks a token gets the base's row, or else the mean of the tables that have it, or "
            "else zeros.",
        .arguments =
            {{"rows",
              Any,
              "For each table, where it has the vocabulary's tokens: a list of runs `[first, count]`, with "
              "`null` as the first of those that it lacks.",
              {},
              true},
             {"base", Boolean, "Whether the first table is a base's.", false},
             {"choices", Any,
              "A list of `{token, table, row, force}`: the row for the tables that lack that token, or with "
              "`force` for all. Without `table` and `row` it is zeros."},
             {"size", Integer, "Pads each table to so many rows, with the mean of its others."},
             {"dim", Integer, "The axis of the tokens.", 0}},
        .example = {{{6, 4}, {8, 4}},
                    "align_tokens: {rows: [[[0, 6], [null, 2]], [[0, 8]]]}",
                    {{8, 4}, {8, 4}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
