#include "core/run/agreement.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

using Status = OutputPair::Status;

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

} // namespace tensorgraft
