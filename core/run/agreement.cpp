#include "core/run/agreement.h"

#include "core/base/text.h"
#include "core/run/output_pairing.h"
#include "core/stats/statistics.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <cmath>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;
using Status = OutputPair::Status;

Diagnostics remarksOnPairing(const std::vector<OutputPair> &outputs)
{
    std::vector<std::string> renamed;
    KeyedTensors alone[2];
    for (const OutputPair &pair : outputs) {
        if (!pair.isPaired())
            alone[pair.teacher.tensor ? 0 : 1].push_back(pair.teacher.tensor ? pair.teacher : pair.student);
        else if (pair.teacher.name != pair.student.name && outputs.size() > 1)
            renamed.push_back(
                fmt::format("{} with {}", listNames({pair.teacher}), listNames({pair.student})));
    }
    Diagnostics remarks;
    if (!renamed.empty())
        remarks.push_back(
            {Severity::Note, "outputs", "outputs of other names are paired: " + listSome(renamed, 6)});
    for (const int side : {0, 1}) {
        if (!alone[side].empty()) {
            remarks.push_back({Severity::Note, "outputs",
                               fmt::format("not compared, since only the {} has them: {}",
                                           side == 0 ? "teacher" : "student", listNames(alone[side]))});
        }
    }
    return remarks;
}

double top1Of(const Tensor &a, const Tensor &b, const Context &context)
{
    const std::int64_t width = a.shape().back();
    const std::int64_t step = std::max<std::int64_t>((1 << 18) / width, 1) * width;
    // A row with NaN has no largest element.
    const auto largest = [](std::span<const double> row, std::int64_t none) {
        return std::ranges::any_of(row, [](double value) { return std::isnan(value); })
                   ? none
                   : std::ranges::max_element(row) - row.begin();
    };
    std::int64_t same = 0;
    for (std::int64_t first = 0; first < a.count(); first += step) {
        const std::vector<double> as = readDoubles(a, first, std::min(step, a.count() - first), context);
        const std::vector<double> bs = readDoubles(b, first, std::ssize(as), context);
        for (std::int64_t at = 0; at < std::ssize(as); at += width)
            same += largest(std::span(as).subspan(at, width), -1) ==
                    largest(std::span(bs).subspan(at, width), -2);
    }
    return static_cast<double>(same * width) / static_cast<double>(a.count());
}

/// Also finds the worst sample.
Difference differenceIn(OutputPair &pair, double rtol, const Context &context)
{
    const Tensor &teacher = *pair.teacher.tensor;
    const std::int64_t samples = samplesIn(teacher);
    const std::int64_t each = teacher.count() / samples;
    Difference total;
    double worst = -1;
    for (std::int64_t i = 0; i < samples; ++i) {
        context.throwIfStopped();
        const Difference one = differenceOf(*pair.student.tensor, teacher, i * each, each, rtol, context);
        const double error = one.nonFiniteMismatches + one.inA.nans > 0 ? HUGE_VAL : one.maxAbs();
        if (error > worst) {
            worst = error;
            pair.worstSample = i;
        }
        total += one;
    }
    return total;
}

Status measure(OutputPair &pair, const Tolerance &tolerance, Diagnostics &diagnostics, const Context &context)
{
    if (!pair.teacher.tensor || !pair.student.tensor)
        return pair.teacher.tensor ? Status::OnlyTeacher : Status::OnlyStudent;
    const Tensor &teacher = *pair.teacher.tensor;
    if (teacher.shape() != pair.student.tensor->shape())
        return Status::OtherShape;
    if (teacher.count() == 0)
        return Status::Empty;
    if (!isReal(teacher.dtype()) || !teacher.hasData())
        throw Error(fmt::format("the expected '{}' holds no real numbers", pair.name()));

    const Difference difference = differenceIn(pair, tolerance.rtol, context);
    if (teacher.rank() > 1 && teacher.shape().back() > 1)
        pair.top1 = top1Of(teacher, *pair.student.tensor, context);
    if (difference.inA.nans + difference.inB.nans + difference.nonFiniteMismatches > 0 ||
        difference.inB.infinities == teacher.count())
        return Status::NotFinite;
    pair.difference = difference;
    if (!difference.isWithin(tolerance.atol))
        return Status::Differ;
    if (difference.inB.infinities > 0) {
        diagnostics.push_back({Severity::Warning, "outputs",
                               fmt::format("'{}' is infinite in the same {} on both sides", pair.name(),
                                           counted(difference.inB.infinities, "place"))});
    }
    return Status::Agree;
}

std::optional<double> worstOf(const std::vector<OutputPair> &outputs, double (Difference::*figure)() const,
                              double sign)
{
    std::optional<double> worst;
    for (const OutputPair &pair : outputs) {
        if (!pair.isPaired())
            continue;
        if (!pair.difference)
            return std::nullopt;
        const double value = std::invoke(figure, *pair.difference);
        worst = worst && sign * *worst > sign * value ? *worst : value;
    }
    return worst;
}

} // namespace

std::int64_t samplesIn(const Tensor &output)
{
    return output.rank() > 1 ? output.shape()[0] : 1;
}

std::string OutputPair::name() const
{
    const std::string &first = teacher.name.empty() ? student.name : teacher.name;
    return first.empty() ? "output" : first;
}

std::string_view statusName(Status status)
{
    constexpr std::string_view names[] = {"agree", "differ",       "not_finite",  "empty",
                                          "shape", "only_teacher", "only_student"};
    return names[static_cast<int>(status)];
}

bool Agreement::holds() const
{
    const auto pairs = std::ranges::count_if(outputs, &OutputPair::isPaired);
    return pairs > 0 && std::ranges::count(outputs, Status::Agree, &OutputPair::status) == pairs;
}

std::optional<double> Agreement::maxAbs() const
{
    return worstOf(outputs, &Difference::maxAbs, 1);
}

std::optional<double> Agreement::cosine() const
{
    return worstOf(outputs, &Difference::cosine, -1);
}

std::optional<double> Agreement::top1() const
{
    std::optional<double> worst;
    for (const OutputPair &pair : outputs) {
        if (pair.top1)
            worst = std::min(*pair.top1, worst.value_or(1));
    }
    return maxAbs() ? worst : std::nullopt;
}

std::string Agreement::figures() const
{
    if (maxAbs()) {
        return fmt::format("largest error {:.3g}, cosine {:.6f}", *maxAbs(), *cosine()) +
               (top1() ? fmt::format(", top-1 {:.1f}%", 100 * *top1()) : "");
    }
    if (outputs.empty())
        return "there are no outputs";
    auto pair = std::ranges::find_if(outputs,
                                     [](const OutputPair &one) { return one.isPaired() && !one.difference; });
    if (pair == outputs.end())
        pair = outputs.begin();
    switch (pair->status) {
    case Status::OnlyTeacher: return fmt::format("the student has no '{}'", pair->name());
    case Status::OnlyStudent: return fmt::format("only the student has '{}'", pair->name());
    case Status::Empty: return fmt::format("'{}' is empty", pair->name());
    case Status::OtherShape:
        return fmt::format("the student's '{}' is {}, not {}", pair->name(),
                           formatShape(pair->student.tensor->shape()),
                           formatShape(pair->teacher.tensor->shape()));
    default: return fmt::format("'{}' holds NaN or infinities", pair->name());
    }
}

Agreement compareOutputs(const KeyedTensors &teacher, const KeyedTensors &student, const Tolerance &tolerance,
                         const Context &context)
{
    Agreement agreement;
    for (auto &[ofTeacher, ofStudent] : pairOutputs(teacher, student, tolerance, context))
        agreement.outputs.push_back({std::move(ofTeacher), std::move(ofStudent)});
    agreement.diagnostics = remarksOnPairing(agreement.outputs);
    for (OutputPair &pair : agreement.outputs)
        pair.status = measure(pair, tolerance, agreement.diagnostics, context);

    const auto isNearZero = [&](const OutputPair &pair) {
        return pair.status == Status::Agree &&
               std::sqrt(pair.difference->sums.squaresB / pair.teacher.tensor->count()) <= tolerance.atol;
    };
    // A student that returns only zeros would agree too. A wider tolerance is the user's choice.
    const bool provesNothing = std::ranges::all_of(agreement.outputs, [&](const OutputPair &pair) {
        if (!isNearZero(pair))
            return !pair.isPaired();
        const Statistics values = statisticsOf(*pair.teacher.tensor, context);
        return std::max(-values.min, values.max) <= std::min(tolerance.atol, defaultOutputTolerance.atol);
    });
    for (const OutputPair &pair : agreement.outputs) {
        if (isNearZero(pair)) {
            agreement.diagnostics.push_back(
                {provesNothing ? Severity::Problem : Severity::Warning, "outputs",
                 fmt::format(
                     "'{}' is itself within the tolerance of zero, so its agreement proves {}", pair.name(),
                     provesNothing ? "nothing; lower the tolerance, or use other inputs" : "little")});
        }
    }
    return agreement;
}

} // namespace tensorgraft
