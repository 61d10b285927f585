#include "core/run/output_pairing.h"

#include "core/stats/statistics.h"

#include <algorithm>
#include <utility>

namespace tensorgraft {
namespace {

bool holdsReals(const Tensor &tensor)
{
    return isReal(tensor.dtype()) && tensor.hasData() && tensor.count() > 0;
}

bool agree(const Tensor &teacher, const Tensor &student, const Tolerance &tolerance, const Context &context)
{
    const auto agreeIn = [&](std::int64_t count) {
        return differenceOf(student, teacher, 0, count, tolerance.rtol, context).isWithin(tolerance.atol);
    };
    return teacher.shape() == student.shape() && holdsReals(teacher) && holdsReals(student) &&
           agreeIn(std::min<std::int64_t>(teacher.count(), 4096)) && agreeIn(teacher.count());
}

/// Unlike a mask, a length or a constant, which two models can have in common whatever their weights.
bool isTelling(const Tensor &output, const Context &context)
{
    if (!isFloating(output.dtype()) || !holdsReals(output))
        return false;
    const Statistics values = statisticsOf(output, context);
    return values.min != values.max && (values.min != 0 || values.max != 1);
}

/// A position in a tuple is no name.
bool isPosition(const std::string &name)
{
    return name.find_first_not_of("0123456789/") == std::string::npos;
}

} // namespace

OutputPairs pairOutputs(KeyedTensors teacher, KeyedTensors student, const Tolerance &tolerance,
                        const Context &context)
{
    sortIfNumbered(teacher);
    sortIfNumbered(student);
    const bool areNamedAlike =
        std::ranges::is_permutation(teacher, student, {}, &KeyedTensor::name, &KeyedTensor::name);
    OutputPairs pairs;
    pairs.reserve(teacher.size() + student.size());
    for (const KeyedTensor &output : teacher)
        pairs.emplace_back(output, KeyedTensor());
    // An output of the student loses its tensor here once it has a partner.
    const auto pairWhere = [&](const auto &fit) {
        for (auto &[ours, partner] : pairs) {
            for (KeyedTensor &theirs : student) {
                if (!partner.tensor && theirs.tensor && fit(ours, theirs))
                    partner = std::exchange(theirs, {});
            }
        }
    };
    pairWhere([&](const auto &a, const auto &b) {
        return a.name == b.name && (areNamedAlike || !isPosition(a.name));
    });
    pairWhere([&](const auto &a, const auto &b) { return agree(*a.tensor, *b.tensor, tolerance, context); });
    pairWhere([](const auto &a, const auto &b) { return a.tensor->shape() == b.tensor->shape(); });
    pairWhere([](const auto &a, const auto &b) { return a.tensor->count() == b.tensor->count(); });
    pairWhere(
        [&](const auto &a, const auto &b) { return &a == &pairs.front().first && &b == &student.front(); });
    pairWhere([&](const auto & /*a*/, const auto & /*b*/) {
        return std::ranges::none_of(pairs, [&](const auto &pair) {
            const auto &[ours, theirs] = pair;
            return theirs.tensor &&
                   (ours.tensor->shape() != theirs.tensor->shape() || isTelling(*ours.tensor, context));
        });
    });
    for (const KeyedTensor &output : student) {
        if (output.tensor)
            pairs.emplace_back(KeyedTensor(), output);
    }
    return pairs;
}

} // namespace tensorgraft
