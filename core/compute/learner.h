#pragma once

#include "core/compute/interpreter.h"

namespace tensorgraft::compute {

/// An Interpreter that follows gradients, and trains with AdamW. Nothing in it is lazy.
class Learner : public Interpreter {
public:
    /// The one kind of Datum that changes: step() trains it. All are made before the first step.
    virtual DatumPtr parameter(DType dtype, const Shape &shape, const ElementReader &reader) = 0;
    /// Whether nodes that are called from now on can be followed back; at first not.
    virtual void record(bool isRecording) = 0;
    /// Adds the gradients of the loss times `share`, and returns that product. An output may have more rows
    /// than its target, and those do not count.
    virtual double backpropagate(const std::vector<DatumPtr> &outputs, const NamedArrays &targets,
                                 double share) = 0;
    virtual void step() = 0;
    /// Whether the parameter has had a gradient in any step.
    virtual bool isReached(const Datum &parameter) const = 0;
};

} // namespace tensorgraft::compute
