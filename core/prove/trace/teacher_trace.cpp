#include "core/prove/trace/teacher_trace.h"

namespace tensorgraft::proving {

bool needsSketch(const Dataflow &flow, ValueId value)
{
    return flow.origin(value) == value;
}

std::optional<Sketch> tellingSketchOf(const Dataflow &flow, ValueId value, std::span<const float> elements)
{
    const std::optional<Sketch> sketch = flow.isBlind[value] ? std::nullopt : sketchOf(elements);
    return sketch && sketch->isWhole && flow.dependsOnWeights[value] ? std::nullopt : sketch;
}

TeacherTrace::TeacherTrace(const Dataflow &flow, const std::function<Outputs(const Watcher &)> &pass)
    : m_flow(flow), m_firstLike(flow.graph.values.size(), -1)
{
    constexpr double sameElements = 1e-6;
    const auto add = [&](ValueId value, const Shape &, std::span<const float> elements) {
        const std::optional<Sketch> sketch = tellingSketchOf(flow, value, elements);
        if (!sketch)
            return;
        const Partner earlier = partnerOf(*sketch, sameElements);
        m_firstLike[value] = earlier.exists() ? earlier.value : value;
        if (earlier.exists())
            return;
        m_sketches.emplace(std::pair(sketch->count, sketch->meanAbsolute), std::pair(value, *sketch));
        m_landmarks.push_back(value);
    };
    m_outputs = pass({[&](ValueId value) { return needsSketch(flow, value); }, add});
}

Partner TeacherTrace::partnerOf(const Sketch &sketch, double tolerance) const
{
    Partner nearest{-1, tolerance};
    const auto last = m_sketches.upper_bound({sketch.count, sketch.meanAbsolute * (1 + 2 * tolerance)});
    for (auto at = m_sketches.lower_bound({sketch.count, sketch.meanAbsolute * (1 - 2 * tolerance)});
         at != last; ++at) {
        if (const double apart = distance(sketch, at->second.second); apart <= nearest.distance)
            nearest = {at->second.first, apart};
    }
    return nearest;
}

} // namespace tensorgraft::proving
