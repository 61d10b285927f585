#pragma once

#include "core/tensor/tensor.h"

#include <functional>
#include <set>

namespace tensorgraft {

/// How far one of the student's layers, or one of its outputs, is from the teacher.
struct LayerError {
    /// The module, or the output.
    std::string name;
    /// The layer's weights, as the student's files have them. An output has none.
    std::vector<std::string> keys;
    /// How many layers lie before it.
    int depth = 0;
    /// Relative, in the L2 norm. Infinite for NaN.
    double error = 0;
    /// Matrices in the student's order of elements. Of a large value they hold the rows around the worst.
    TensorPtr teacher;
    TensorPtr student;
    bool isCropped = false;
};

namespace proving {

struct Change;
struct Models;

struct LayerErrorRequest {
    const Change &weights;
    /// Weights and code with which the student follows the teacher, as far as any are known. They show which
    /// of the teacher's values a layer should give, and in what order.
    const Change &mended;
    /// The teacher's key for a weight of the student, or empty. It pairs layers that nothing else does.
    std::function<std::string(const std::string &)> sourceOf;
    /// Their layers are measured even where a large model has only some measured.
    std::set<std::string> suspects;
};

/// Runs the teacher once and the student twice. In the student's order, without the layers that the teacher
/// has nothing like.
std::vector<LayerError> layerErrors(const Models &models, const LayerErrorRequest &request);

} // namespace proving
} // namespace tensorgraft
