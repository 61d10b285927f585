#pragma once

#include "core/prove/repair/derived_layers.h"
#include "core/prove/repair/likeness.h"
#include "core/prove/repair/way.h"
#include "core/prove/trace/teacher_trace.h"
#include <array>

namespace tensorgraft::proving {

/// The student, run as far as its weights are chosen, beside the teacher's trace. A value is settled when it,
/// or one that is made of it, has a partner: a fused projection has none, but its parts do.
class Alignment {
public:
    struct Standing {
        /// For each of the student's values.
        std::vector<Partner> partners;
        std::vector<bool> studentSettled;
        std::vector<bool> teacherSettled;
        Outputs outputs;
        OutputPairing pairing;
        /// Agreeing outputs, then the teacher's settled values, the later the more, then partners, and last
        /// the student's settled values.
        std::array<std::int64_t, 4> score{};
    };
    struct Trial {
        Ways ways;
        Evaluator::Draft draft;
        Standing standing;
        /// Whether all that it computed is settled.
        bool isClean = true;
    };

    /// Runs the teacher. Throws Error when a model cannot run.
    explicit Alignment(const WayMaker &maker);

    /// None when the ways do not fit, or a node fails.
    std::optional<Trial> attempt(Ways ways, const Change &code = {});
    void commit(Trial trial);
    /// Back to ways that it had before. Code that was put in stays.
    void returnTo(const Ways &earlier);

    const WayMaker &maker() const { return m_maker; }
    const Side &teacher() const { return m_maker.models.teacher; }
    const Side &student() const { return m_maker.models.student; }
    const TeacherTrace &trace() const { return m_trace; }
    const std::vector<DerivedLayer> &derivedLayers() const { return m_derivedLayers; }
    const Likeness &likeness() const { return m_likeness; }
    const Standing &now() const { return m_now; }
    const Ways &ways() const { return m_ways; }
    Ways waysOf(const Layer &layer) const;
    bool isChosen(const Layer &layer) const;
    bool isKnown(ValueId value) const { return m_evaluator.isKnown(value); }
    /// Of a known value.
    Output elementsOf(ValueId value);
    /// -1 for none.
    ValueId partnerOf(ValueId value) const;
    /// Whether the two values, the student's and the teacher's, have the same elements.
    bool arePartners(ValueId own, ValueId teachers) const;
    /// The student's nodes that have run and are not settled, in order.
    std::vector<NodeId> openNodes() const;
    /// The teacher's layer that a chosen one stands for, or null.
    const Layer *counterpartOf(const Layer &layer) const;

private:
    Trial evaluate(Ways ways, Change change);
    void settle(Standing &standing) const;

    const WayMaker &m_maker;
    TeacherTrace m_trace;
    std::vector<int> m_teacherDepths;
    std::vector<DerivedLayer> m_derivedLayers;
    Likeness m_likeness;
    Evaluator m_evaluator;
    Ways m_ways;
    Standing m_now;
    /// How far apart the latest partners were.
    double m_drift = 0;
};

} // namespace tensorgraft::proving
