#pragma once

#include "core/tensor/shape.h"

#include <optional>

namespace tensorgraft::proving {

/// An element agrees within this share of its own size and the output's deviation.
constexpr double proofTolerance = 1e-4;

struct Output {
    std::string name;
    Shape shape;
    std::vector<float> elements;
};

using Outputs = std::vector<Output>;

/// The student's elements in the teacher's order, for each way in which the shapes fit. Axes move only where
/// the shapes differ, as between NCHW and NHWC.
std::vector<std::vector<float>> inTeachersLayouts(const Output &teacher, const Output &student);

/// Element by element. NaN never agrees.
bool agrees(const Output &teacher, const Output &student);
/// In the L2 norm; infinite when the shapes do not fit.
double relativeError(const Output &teacher, const Output &student);

/// Positions in the two lists.
struct OutputPairing {
    std::vector<std::pair<std::size_t, std::size_t>> agreeing;
    /// Left over on both sides with fitting shapes, and so meant to agree.
    std::vector<std::pair<std::size_t, std::size_t>> differing;
    std::vector<std::size_t> onlyTeacher;
    std::vector<std::size_t> onlyStudent;

    bool holds() const { return !agreeing.empty() && differing.empty(); }
};

/// By their values.
OutputPairing pairOutputs(const Outputs &teacher, const Outputs &student);

} // namespace tensorgraft::proving
