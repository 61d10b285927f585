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
    /// Labels and masks may agree whatever the weights are.
    bool isDiscrete = false;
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

    /// The agreeing pairs that are not discrete, and the agreeing ones at different places of two tuples.
    std::int64_t telling = 0;
    std::int64_t crossed = 0;

    bool holds() const { return telling > 0 && differing.empty(); }
};

/// One to one: by name, and then by their values, in the same place first.
OutputPairing pairOutputs(const Outputs &teacher, const Outputs &student);

} // namespace tensorgraft::proving
