#include "core/prove/layer_errors.h"

#include "core/prove/trace/models.h"
#include "core/prove/trace/teacher_trace.h"
#include "core/tensor/stored.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tensorgraft::proving {
namespace {

/// In elements: what is held between the runs, and what the result keeps for pictures.
constexpr std::int64_t mostHeld = std::int64_t{1} << 25;
constexpr std::int64_t mostKept = std::int64_t{1} << 23;
constexpr double partnerTolerance = 1e-4;

/// What one value of the student should be.
struct Expectation {
    const Layer *layer = nullptr;
    bool isSuspect = false;
    /// The teacher's layer by the link, or -1.
    ValueId linked = -1;
    std::optional<Sketch> sketch;
    /// What the mended student gives.
    Output mended;
    Output teachers;
    double distance = HUGE_VAL;
};

/// The teacher's elements, each where the like one of `pattern` stands. Neither holds NaN.
std::vector<float> arrangedLike(const std::vector<float> &pattern, std::vector<float> elements)
{
    std::vector<std::size_t> places(pattern.size());
    std::iota(places.begin(), places.end(), 0);
    std::ranges::sort(places, {}, [&](std::size_t place) { return pattern[place]; });
    std::ranges::sort(elements);
    std::vector<float> arranged(elements.size());
    for (std::size_t rank = 0; rank < places.size(); ++rank)
        arranged[places[rank]] = elements[rank];
    return arranged;
}

/// In the layout of `own` that suits it best.
std::vector<float> laidOutLike(const Output &own, const Output &teachers)
{
    const std::vector<std::vector<float>> layouts = inTeachersLayouts(own, teachers);
    const auto errorOf = [&](const std::vector<float> &one) {
        return relativeError(own, {{}, own.shape, one});
    };
    return layouts.empty() ? teachers.elements : *std::ranges::min_element(layouts, {}, errorOf);
}

LayerError measured(LayerError result, const Output &own, const std::vector<float> &wanted, std::int64_t kept)
{
    const double error = relativeError({{}, own.shape, wanted}, own);
    result.error = std::isnan(error) ? HUGE_VAL : error;
    const auto count = std::ssize(wanted);
    const auto last =
        std::find_if(own.shape.rbegin(), own.shape.rend(), [](std::int64_t n) { return n > 1; });
    const std::int64_t columns = last == own.shape.rend() ? 1 : *last;
    const std::int64_t rows = std::clamp<std::int64_t>(kept / columns, 1, count / columns);
    std::int64_t worst = 0;
    for (std::int64_t i = 1; i < count; ++i) {
        if (std::abs(own.elements[i] - wanted[i]) > std::abs(own.elements[worst] - wanted[worst]))
            worst = i;
    }
    const std::int64_t first =
        std::clamp<std::int64_t>(worst / columns - rows / 2, 0, count / columns - rows);
    result.teacher = tensorInMemory(DType::Float32, {rows, columns}, wanted.data() + first * columns);
    result.student = tensorInMemory(DType::Float32, {rows, columns}, own.elements.data() + first * columns);
    result.isCropped = rows * columns < count;
    return result;
}

class Measurer {
public:
    Measurer(const Models &models, const LayerErrorRequest &request)
        : m_models(models), m_student(models.student), m_request(request),
          m_depths(m_student.layers.depths(m_student.flow, [](const Layer &) { return true; }, {}))
    {
        chooseLayers();
    }

    std::vector<LayerError> run()
    {
        runStudent(m_request.mended, [&](Expectation &one, Output value) {
            one.sketch = sketchOf(value.elements);
            one.mended = std::move(value);
        });
        const Outputs wanted = runTeacher();
        const std::int64_t kept = std::min(mostKept / 32, mostKept / (1 + std::ssize(m_expectations)));
        std::map<const Layer *, LayerError> byLayer;
        const Outputs found = runStudent(m_request.weights, [&](Expectation &one, const Output &value) {
            if (const std::vector<float> expected = expectedOf(one, value); !expected.empty())
                byLayer[one.layer] = measured(placeOf(*one.layer), value, expected, kept);
            one.mended = one.teachers = {};
        });

        std::vector<LayerError> errors;
        int end = 0;
        for (auto &[layer, error] : byLayer) {
            end = std::max(end, error.depth + 1);
            errors.push_back(std::move(error));
        }
        const OutputPairing pairing = pairOutputs(wanted, found);
        for (const auto *pairs : {&pairing.agreeing, &pairing.differing}) {
            for (const auto &[theirs, own] : *pairs) {
                if (!found[own].isDiscrete)
                    errors.push_back(measured({found[own].name.empty() ? "output" : found[own].name, {}, end},
                                              found[own], laidOutLike(found[own], wanted[theirs]), kept));
            }
        }
        return errors;
    }

private:
    void chooseLayers()
    {
        std::unordered_map<std::string, ValueId> teachers;
        for (const Layer &layer : m_models.teacher.layers.singles)
            teachers.try_emplace(layer.main().keys[0], layer.output);
        std::int64_t total = 0;
        for (const Layer &layer : m_student.layers.singles)
            total += elementCount(m_student.flow.shapeOf(layer.output));
        const std::int64_t stride = 1 + total / mostHeld;
        int extras = 8;
        for (std::int64_t place = 0; const Layer &layer : m_student.layers.singles) {
            const bool isSuspect = std::ranges::any_of(placeOf(layer).keys, [&](const std::string &key) {
                return m_request.suspects.contains(key);
            });
            if (place++ % stride != 0 && (!isSuspect || extras-- <= 0))
                continue;
            const auto linked = teachers.find(m_request.sourceOf(layer.main().keys[0]));
            m_expectations[layer.output] = {&layer, isSuspect,
                                            linked == teachers.end() ? -1 : linked->second};
        }
    }

    LayerError placeOf(const Layer &layer) const
    {
        const std::string &module = m_student.flow.node(layer.nodes[0]).module;
        return {module.empty() ? layer.main().keys[0] : module, m_student.view.storedKeys(layer.keys()),
                depthOf(layer, m_student.flow, m_depths)};
    }

    Outputs runStudent(const Change &weights, const std::function<void(Expectation &, Output)> &sees)
    {
        Change given = m_models.studentsFixtures(0);
        given.add(weights);
        return runOnce(m_student.flow, std::move(given), *m_models.interpreter,
                       {[&](ValueId value) { return m_expectations.contains(value); },
                        [&](ValueId value, const Shape &shape, std::span<const float> elements) {
                            if (!elements.empty() && elementCount(shape) == std::ssize(elements))
                                sees(m_expectations.at(value),
                                     {{}, shape, {elements.begin(), elements.end()}});
                        }},
                       m_models.context);
    }

    Outputs runTeacher()
    {
        std::map<std::int64_t, std::vector<Expectation *>> byCount;
        for (auto &[value, one] : m_expectations)
            byCount[elementCount(m_student.flow.shapeOf(value))].push_back(&one);
        const Dataflow &flow = m_models.teacher.flow;
        const auto sees = [&](ValueId value, const Shape &shape, std::span<const float> elements) {
            const std::optional<Sketch> sketch = needsSketch(flow, value) ? sketchOf(elements) : std::nullopt;
            for (Expectation *one : byCount[std::ssize(elements)]) {
                const double apart = sketch && one->sketch ? distance(*sketch, *one->sketch) : HUGE_VAL;
                const bool isCloser = apart <= partnerTolerance && apart < one->distance;
                if (isCloser || (one->linked == value && one->teachers.elements.empty()))
                    one->teachers = {{}, shape, {elements.begin(), elements.end()}};
                one->distance = isCloser ? apart : one->distance;
            }
        };
        return m_models.runTeacher(
            0, {},
            {[&](ValueId value) { return byCount.contains(elementCount(flow.shapeOf(value))); }, sees});
    }

    /// Empty when nothing is known.
    static std::vector<float> expectedOf(const Expectation &one, const Output &own)
    {
        if (one.distance <= partnerTolerance && one.mended.elements.size() == own.elements.size())
            return arrangedLike(one.mended.elements, one.teachers.elements);
        if (one.teachers.elements.size() == own.elements.size())
            return laidOutLike(own, one.teachers);
        // The teacher has a fused layer's value only in parts.
        const bool isMended = one.isSuspect && one.mended.elements.size() == own.elements.size() &&
                              one.mended.elements != own.elements;
        return isMended ? one.mended.elements : std::vector<float>();
    }

    const Models &m_models;
    const Side &m_student;
    const LayerErrorRequest &m_request;
    std::vector<int> m_depths;
    std::map<ValueId, Expectation> m_expectations;
};

} // namespace

std::vector<LayerError> layerErrors(const Models &models, const LayerErrorRequest &request)
{
    return Measurer(models, request).run();
}

} // namespace tensorgraft::proving
