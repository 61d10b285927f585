#pragma once

#include "core/prove/trace/forward_pass.h"
#include "core/prove/trace/sketch.h"

namespace tensorgraft::proving {

/// The teacher's value that one of the student's has the elements of, in whatever order.
struct Partner {
    ValueId value = -1;
    double distance = 0;

    bool exists() const { return value >= 0; }
};

/// Whether the value needs a sketch of its own, and does not have that of the one that it rearranges.
bool needsSketch(const Dataflow &flow, ValueId value);
/// None also for whole numbers that depend on weights, such as a router's choices.
std::optional<Sketch> tellingSketchOf(const Dataflow &flow, ValueId value, std::span<const float> elements);

/// What the teacher computed for one set of inputs, as sketches.
class TeacherTrace {
public:
    /// `pass` runs or replays the teacher.
    TeacherTrace(const Dataflow &flow, const std::function<Outputs(const Watcher &)> &pass);

    const Outputs &outputs() const { return m_outputs; }
    /// The first value with the same elements, which stands for all of them; -1 for one that shows nothing.
    ValueId firstLike(ValueId value) const { return m_firstLike[m_flow.origin(value)]; }
    /// Those first values.
    const std::vector<ValueId> &landmarks() const { return m_landmarks; }
    Partner partnerOf(const Sketch &sketch, double tolerance) const;

private:
    const Dataflow &m_flow;
    /// By count and mean absolute value.
    std::multimap<std::pair<std::int64_t, double>, std::pair<ValueId, Sketch>> m_sketches;
    std::vector<ValueId> m_firstLike;
    std::vector<ValueId> m_landmarks;
    Outputs m_outputs;
};

} // namespace tensorgraft::proving
