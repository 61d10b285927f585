#pragma once

#include "core/run/agreement.h"
#include "core/run/output_pairing.h"
#include "core/stats/statistics.h"

#include <map>

namespace tensorgraft {

/// Compares two models' outputs a batch at a time, and keeps only sums. Pairs them as partnersOf() does.
class OutputComparison {
public:
    /// The outputs for all samples, of which only the names and shapes are used. They go into the Agreement.
    OutputComparison(KeyedTensors teacher, KeyedTensors student, const Tolerance &tolerance);

    /// The next rows of each output, or all of it. A tensor may be null if the other side has none of its
    /// shape.
    void add(KeyedTensors teacher, KeyedTensors student, const Context &context);
    /// After the last add().
    Agreement result() const;

private:
    /// Of two outputs of one shape.
    struct Sums {
        Difference difference;
        std::int64_t samples = 0;
        std::int64_t worstSample = 0;
        double worstError = -1;
        /// Rows along the last axis whose largest element is the same.
        std::int64_t sameTop1 = 0;
        /// Whether a student that returns only zeros would agree too.
        bool isNegligible = true;
    };
    using Positions = std::pair<std::size_t, std::size_t>;

    void choosePairs(const KeyedTensors &teacher, const KeyedTensors &student, const Context &context);
    void addTo(Sums &sums, const Tensor &teacher, const Tensor &student, const Context &context) const;
    bool isTelling(std::size_t teacher) const;
    bool isMeasurable(std::size_t teacher, std::size_t student) const;
    OutputPartners finalPartners() const;
    OutputPair::Status measure(OutputPair &pair, Positions positions, Diagnostics &diagnostics) const;

    KeyedTensors m_teacher;
    KeyedTensors m_student;
    Tolerance m_tolerance;
    OutputPartners m_byName;
    /// As the first batch has it.
    std::optional<OutputPartners> m_firstPartners;
    /// For those pairs, and for all others that further batches may turn out to support.
    std::map<Positions, Sums> m_sums;
    /// Of the teacher's outputs; empty when names alone decide the pairs.
    std::vector<Statistics> m_values;
};

/// In one batch.
Agreement compareOutputs(const KeyedTensors &teacher, const KeyedTensors &student, const Tolerance &tolerance,
                         const Context &context = {});

} // namespace tensorgraft
