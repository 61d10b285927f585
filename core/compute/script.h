#pragma once

#include "core/tensor/dtype.h"
#include "core/tensor/shape.h"

#include <cstddef>

// A TorchScript model inside the LibTorch module. As in module.h, only what headers define can be used.
namespace tensorgraft::compute {

/// Row-major elements.
struct NamedArray {
    std::string name;
    DType dtype;
    Shape shape;
    std::vector<std::byte> bytes;
};

using NamedArrays = std::vector<NamedArray>;

/// A parameter or a buffer.
struct Slot {
    /// As in a state dict.
    std::string name;
    DType dtype;
    Shape shape;
    bool isParameter = false;
    /// The first slot that holds this very tensor: itself, unless it is tied.
    std::size_t owner = 0;
};

/// An argument of `forward`.
struct Argument {
    enum class Form {
        Tensor,
        /// A tuple or a list of tensors. A list that is given one array gets each of its samples.
        Sequence,
        /// A dict of tensors, or a list with such a dict for each sample.
        Named,
        Other,
    };

    std::string name;
    /// As Python spells it.
    std::string type;
    Form form = Form::Tensor;
    bool isRequired = true;
};

struct Call {
    /// For each argument. One without arrays gets its default, or None.
    std::vector<NamedArrays> arguments;
    std::int64_t samples = 0;
};

struct Evaluation {
    /// Named by their path through tuples, lists and dicts, joined by `/`. A bare tensor has no name.
    NamedArrays outputs;
    bool drewRandomNumbers = false;
};

struct Objective {
    enum class Loss { MeanSquaredError, KullbackLeibler };

    Loss loss = Loss::MeanSquaredError;
    double temperature = 1;
};

struct Optimisation {
    Objective objective;
    double learningRate = 1e-4;
    double weightDecay = 0.01;
    std::int64_t seed = 0;
};

/// For one thread at a time. Everything throws Error, or GpuOutOfMemory.
class Script {
public:
    virtual ~Script() = default;

    /// Not `slots`, which is a macro wherever Qt is included.
    virtual const std::vector<Slot> &slotList() const = 0;
    virtual std::vector<Argument> arguments() const = 0;
    virtual void write(std::size_t slot, const std::byte *elements) = 0;
    virtual NamedArray read(std::size_t slot) const = 0;

    /// In evaluation mode, and without changing a buffer.
    virtual Evaluation evaluate(const Call &call) = 0;

    /// `frozen` has an entry for each slot. A layer with a frozen buffer stays in evaluation mode.
    virtual void startTraining(const Optimisation &how, const std::vector<bool> &frozen) = 0;
    /// One step of AdamW towards `targets`, which are named as outputs are. Returns the loss before it.
    virtual double train(const Call &call, const NamedArrays &targets) = 0;
    /// The parameters that should train, and that no gradient has reached.
    virtual std::vector<std::string> unreached() const = 0;
};

} // namespace tensorgraft::compute
