#include "core/diff/report.h"

#include "core/base/text.h"
#include "core/diff/layered_key.h"
#include "core/recipe/format_recipe.h"

#include <fmt/core.h>

#include <cctype>

namespace tensorgraft {
namespace {

void addMeasures(Value &report, const std::optional<Difference> &difference)
{
    report.set("max_abs", difference ? Value(difference->maxAbs()) : Value());
    report.set("rel_l2", difference ? Value(difference->relativeL2()) : Value());
    report.set("cosine", difference ? Value(difference->cosine()) : Value());
}

Value sideReport(const TensorPtr &tensor, const Difference::NonFinite *counts)
{
    if (!tensor)
        return {};
    return Value::Map{{"dtype", dtypeName(tensor->dtype())},
                      {"shape", Value::listOf(tensor->shape())},
                      {"nan", counts ? Value(counts->nans) : Value()},
                      {"inf", counts ? Value(counts->infinities) : Value()}};
}

Value explanationReport(const Explanation &explanation)
{
    Value report = Value::Map{{"kind", kindName(explanation.kind)}, {"summary", explanation.summary}};
    for (const Field &detail : explanation.details)
        report.set(detail.name, detail.value);
    report.set("ops", Value::listOf(opTexts(explanation.ops)));
    report.set("exact", explanation.exact);
    return report;
}

std::string csvText(std::string_view text)
{
    const std::string lower = lowerCase(text);
    const bool staysText =
        text.empty() || ((std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text[0] == '_') &&
                         lower != "true" && lower != "false");
    std::string field = staysText ? "\"" : "\"'";
    for (const char c : printable(text))
        field.append(c == '"' ? 2 : 1, c);
    return field + '"';
}

} // namespace

std::vector<std::string> opTexts(const std::vector<OpStep> &ops)
{
    std::vector<std::string> texts;
    std::ranges::transform(ops, std::back_inserter(texts), formatOp);
    return texts;
}

std::string remarkOn(const TensorPair &pair, const TensorDiff &diff)
{
    if (diff.explanation)
        return diff.explanation->summary;
    if (!pair.failure.empty())
        return pair.failure;
    if (!pair.a || !pair.b)
        return describe(pair.a ? *pair.a : *pair.b);
    if (diff.status == DiffStatus::Unknown)
        return "there are no values to compare";
    std::vector<std::string> remarks;
    if (pair.a->shape() != pair.b->shape())
        remarks.push_back(formatShape(pair.a->shape()) + " against " + formatShape(pair.b->shape()));
    if (pair.a->dtype() != pair.b->dtype())
        remarks.push_back(
            fmt::format("{} against {}", dtypeName(pair.a->dtype()), dtypeName(pair.b->dtype())));
    if (const auto &difference = diff.difference) {
        for (const auto &[side, counts] : {std::pair{"A", difference->inA}, {"B", difference->inB}}) {
            if (counts.nans + counts.infinities > 0)
                remarks.push_back(
                    fmt::format("{} NaN and {} Inf in {}", counts.nans, counts.infinities, side));
        }
    }
    return joinText(remarks, "; ");
}

std::vector<std::pair<std::string, DiffSummary>> groupSummaries(const TensorPairs &pairs,
                                                                const std::vector<TensorDiff> &diffs)
{
    std::vector<std::pair<std::string, DiffSummary>> groups;
    std::unordered_map<std::string, std::size_t> positions;
    for (std::size_t i = 0; i < pairs.size(); ++i) {
        const auto [entry, isNew] = positions.emplace(splitAtLayer(pairs[i].key).group, groups.size());
        if (isNew)
            groups.emplace_back(entry->first, DiffSummary());
        groups[entry->second].second.add(diffs[i]);
    }
    return groups;
}

Value reportOf(const TensorPair &pair, const TensorDiff &diff)
{
    const std::optional<Difference> &difference = diff.difference;
    Value report = Value::Map{{"key", pair.key}, {"status", statusName(diff.status)}};
    addMeasures(report, difference);
    report.set("nonfinite_mismatches", difference ? Value(difference->nonFiniteMismatches) : Value());
    report.set("a", sideReport(pair.a, difference ? &difference->inA : nullptr));
    report.set("b", sideReport(pair.b, difference ? &difference->inB : nullptr));
    report.set("explanation", diff.explanation ? explanationReport(*diff.explanation) : Value());
    return report;
}

Value reportOf(const DiffSummary &summary)
{
    Value report;
    for (std::size_t status = 0; status < diffStatusCount; ++status)
        report.set(statusName(static_cast<DiffStatus>(status)), summary.counts.at(status));
    addMeasures(report, summary.difference);
    return report;
}

Value reportOf(const ValueChange &change)
{
    return Value::Map{{"key", change.key},
                      {"status", statusName(!change.b   ? DiffStatus::OnlyA
                                            : !change.a ? DiffStatus::OnlyB
                                                        : DiffStatus::Changed)},
                      {"a", change.a.value_or(Value())},
                      {"b", change.b.value_or(Value())}};
}

std::string csvHeader()
{
    return "key,status,a,b,max_abs,rel_l2,cosine,nan_a,inf_a,nan_b,inf_b,explanation,ops\r\n";
}

std::string csvRow(const TensorPair &pair, const TensorDiff &diff)
{
    const auto side = [](const TensorPtr &tensor) { return csvText(tensor ? describe(*tensor) : ""); };
    const auto &difference = diff.difference;
    const std::string measures =
        difference ? fmt::format("{},{},{},{},{},{},{}", difference->maxAbs(), difference->relativeL2(),
                                 difference->cosine(), difference->inA.nans, difference->inA.infinities,
                                 difference->inB.nans, difference->inB.infinities)
                   : ",,,,,,";
    const Explanation explanation = diff.explanation.value_or(Explanation());
    return fmt::format("{},{},{},{},{},{},{}\r\n", csvText(pair.key), statusName(diff.status), side(pair.a),
                       side(pair.b), measures, csvText(explanation.summary),
                       csvText(joinText(opTexts(explanation.ops), "; ")));
}

} // namespace tensorgraft
