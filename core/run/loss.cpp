#include "core/run/loss.h"

#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <cmath>

namespace tensorgraft {
namespace {

void toLogProbabilities(std::span<double> logits, double temperature)
{
    const double largest = std::ranges::max(logits);
    double sum = 0;
    for (double &logit : logits) {
        logit = (logit - largest) / temperature;
        sum += std::exp(logit);
    }
    for (double &logit : logits)
        logit -= std::log(sum);
}

double divergenceOf(const OutputPair &pair, double temperature)
{
    const Tensor &teacher = *pair.teacher.tensor;
    if (teacher.rank() < 2 || teacher.shape().back() < 2) {
        throw Error(fmt::format("KL compares logits along the last axis, and '{}' has no such axis; use MSE",
                                pair.name()));
    }
    const std::int64_t classes = teacher.shape().back();
    double sum = 0;
    for (std::int64_t first = 0; first < teacher.count(); first += classes) {
        std::vector<double> wanted = readDoubles(teacher, first, classes);
        std::vector<double> found = readDoubles(*pair.student.tensor, first, classes);
        toLogProbabilities(wanted, temperature);
        toLogProbabilities(found, temperature);
        for (std::int64_t i = 0; i < classes; ++i)
            sum += std::exp(wanted[i]) * (wanted[i] - found[i]);
    }
    return temperature * temperature * sum * static_cast<double>(classes) /
           static_cast<double>(teacher.count());
}

} // namespace

double lossOf(const Agreement &agreement, const compute::Objective &objective)
{
    if (!agreement.maxAbs())
        return std::nan("");
    double sum = 0;
    for (const OutputPair &pair : agreement.outputs) {
        if (!pair.isPaired())
            continue;
        sum += objective.loss == compute::Objective::Loss::KullbackLeibler
                   ? divergenceOf(pair, objective.temperature)
                   : static_cast<double>(pair.difference->sums.squaredErrors / pair.teacher.tensor->count());
    }
    return sum / static_cast<double>(std::ranges::count_if(agreement.outputs, &OutputPair::isPaired));
}

} // namespace tensorgraft
