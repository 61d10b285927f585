#pragma once

#include "core/run/keyed_tensors.h"

namespace tensorgraft {

/// For each of the teacher's outputs, the position of its partner among the student's.
using OutputPartners = std::vector<std::optional<std::size_t>>;

/// A position in a tuple counts only if both have the same outputs.
OutputPartners partnersByName(const KeyedTensors &teacher, const KeyedTensors &student);

/// What the values of the outputs say, by their positions.
struct OutputEvidence {
    std::function<bool(std::size_t teacher, std::size_t student)> agree;
    /// Unlike a mask, a length or a constant, which two models can have in common whatever their weights.
    std::function<bool(std::size_t teacher)> isTelling;
};

/// Outputs are paired by name, and then those whose values agree. What is left on both sides must not pass
/// for outputs that only one model has, so it is paired too: in order where the sizes are equal, and whatever
/// the sizes where it holds both models' first outputs or no pair so far tells anything. Reads no values.
OutputPartners partnersOf(const KeyedTensors &teacher, const KeyedTensors &student,
                          const OutputEvidence &evidence);

} // namespace tensorgraft
