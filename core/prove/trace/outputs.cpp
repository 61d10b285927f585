#include "core/prove/trace/outputs.h"

#include "core/base/text.h"
#include "core/prove/trace/sketch.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

namespace tensorgraft::proving {
namespace {

Shape squeezed(Shape shape)
{
    std::erase(shape, 1);
    return shape;
}

/// Of the elements that are not masked; for a few of them, their size.
double deviationOf(const std::vector<float> &elements)
{
    constexpr std::size_t fewest = 4;
    double count = 0;
    double sum = 0;
    double squares = 0;
    for (const double x : elements) {
        if (!std::isfinite(x) || x <= maskLevel)
            continue;
        ++count;
        sum += x;
        squares += x * x;
    }
    const double mean = elements.size() < fewest ? 0 : sum / count;
    return count == 0 ? 0 : std::sqrt(std::max(0.0, squares / count - mean * mean));
}

bool mergesAxesOf(const Shape &merged, const Shape &apart)
{
    std::size_t at = 0;
    for (const std::int64_t size : merged) {
        std::int64_t product = 1;
        while (product < size && at < apart.size())
            product *= apart[at++];
        if (product != size)
            return false;
    }
    return true;
}

bool shapesFit(const Output &a, const Output &b)
{
    return a.elements.size() == b.elements.size() && !a.elements.empty();
}

} // namespace

std::vector<std::vector<float>> inTeachersLayouts(const Output &teacher, const Output &student)
{
    constexpr std::size_t mostAxes = 5;
    const Shape wanted = squeezed(teacher.shape);
    const Shape shape = squeezed(student.shape);
    if (!shapesFit(teacher, student))
        return {};
    if (shape == wanted || elementCount(shape) != std::ssize(student.elements))
        return {student.elements};
    std::vector<std::vector<float>> layouts;
    if (mergesAxesOf(shape, wanted) || mergesAxesOf(wanted, shape))
        layouts.push_back(student.elements);
    if (shape.size() > mostAxes)
        return layouts;
    const TensorPtr tensor = tensorInMemory(DType::Float32, shape, student.elements.data());
    std::vector<std::size_t> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    while (std::ranges::next_permutation(order).found) {
        if (const TensorPtr moved = permuted(tensor, order); moved->shape() == wanted)
            layouts.push_back(readFloats(*moved, 0, moved->count()));
    }
    return layouts;
}

bool agrees(const Output &teacher, const Output &student)
{
    if (!shapesFit(teacher, student))
        return false;
    const double deviation = deviationOf(teacher.elements);
    const auto isClose = [&](double wanted, double found) {
        return wanted == found ||
               (std::isfinite(wanted) &&
                std::abs(found - wanted) <= proofTolerance * (deviation + std::abs(wanted)));
    };
    return std::ranges::any_of(inTeachersLayouts(teacher, student), [&](const std::vector<float> &elements) {
        return std::ranges::equal(teacher.elements, elements, isClose);
    });
}

double relativeError(const Output &teacher, const Output &student)
{
    double least = std::numeric_limits<double>::infinity();
    for (const std::vector<float> &elements : inTeachersLayouts(teacher, student)) {
        double error = 0;
        double size = 0;
        for (std::size_t i = 0; i < elements.size(); ++i) {
            const double wanted = teacher.elements[i];
            error += wanted == elements[i] ? 0 : (elements[i] - wanted) * (elements[i] - wanted);
            size += std::isfinite(wanted) && wanted > maskLevel ? wanted * wanted : 0;
        }
        least = std::fmin(least, error == 0 ? 0 : std::sqrt(error / size));
    }
    return least;
}

OutputPairing pairOutputs(const Outputs &teacher, const Outputs &student)
{
    OutputPairing pairing;
    std::vector<bool> isTheirsPaired(teacher.size());
    std::vector<bool> isOwnPaired(student.size());
    const auto isPlace = [](const Output &output) { return std::ranges::all_of(output.name, isDigit); };
    const auto pairWhere = [&](const std::function<bool(std::size_t, std::size_t)> &belongTogether,
                               bool mustAgree) {
        for (std::size_t s = 0; s < student.size(); ++s) {
            for (std::size_t t = 0; t < teacher.size() && !isOwnPaired[s]; ++t) {
                if (isTheirsPaired[t] || !shapesFit(teacher[t], student[s]) || !belongTogether(t, s))
                    continue;
                const bool isAlike = agrees(teacher[t], student[s]);
                if (mustAgree && !isAlike)
                    continue;
                (isAlike ? pairing.agreeing : pairing.differing).emplace_back(t, s);
                isTheirsPaired[t] = isOwnPaired[s] = true;
                pairing.telling += int{isAlike && !student[s].isDiscrete};
                pairing.crossed += int{isAlike && t != s && isPlace(teacher[t]) && isPlace(student[s])};
            }
        }
    };
    const auto any = [](std::size_t, std::size_t) { return true; };
    pairWhere([&](std::size_t t,
                  std::size_t s) { return teacher[t].name == student[s].name && !isPlace(student[s]); },
              false);
    pairWhere(std::equal_to(), true);
    pairWhere(any, true);
    pairWhere(any, false);
    for (std::size_t t = 0; t < teacher.size(); ++t) {
        if (!isTheirsPaired[t])
            pairing.onlyTeacher.push_back(t);
    }
    for (std::size_t s = 0; s < student.size(); ++s) {
        if (!isOwnPaired[s])
            pairing.onlyStudent.push_back(s);
    }
    return pairing;
}

} // namespace tensorgraft::proving
