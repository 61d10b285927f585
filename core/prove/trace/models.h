#pragma once

#include "core/model/plain_pair.h"
#include "core/prove/trace/forward_pass.h"
#include "core/prove/trace/layers.h"

namespace tensorgraft::proving {

/// Tensors by key, in the place of a model's own.
using Replacements = std::map<std::string, TensorPtr>;

/// A model as the search sees it: in float32, unrolled, and with each weight in parts or tied keys as one.
struct Side {
    Side(const Program &given, const PlainView &plain, bool isTeacher);

    /// The first of the keys that are tied to it.
    const std::string &firstTiedTo(const std::string &key) const;
    const Rooted &weights() const { return view.rooted(); }

    Program program;
    const PlainView &view;
    std::unordered_map<const Tensor *, std::string> firstKeys;
    Dataflow flow;
    Layers layers;
    /// For each weight, its positions in Graph::stored.
    std::map<std::string, std::vector<std::size_t>> uses;
};

/// The two models, and what runs them.
struct Models {
    Models(const Program &original, const Program &converted, int gpu, Context outer);

    /// The teacher's inputs, all different: those of a trace, or else made from the seed and their number.
    std::int64_t inputCount() const;
    KeyedTensors inputs(std::int64_t number) const;

    Outputs runTeacher(std::int64_t number, const Replacements &weights, const Watcher &watcher) const;
    /// The student's inputs, and the tensors that are not weights.
    Change studentsFixtures(std::int64_t number) const;

    PlainPair views;
    Side teacher;
    Side student;
    std::unique_ptr<compute::Interpreter> interpreter;
    Context context;
    std::int64_t seed = 0;
    /// When set, these are the inputs of number 0.
    KeyedTensors teachersInputs;
    KeyedTensors studentsInputs;
    /// The source's, for buffers that are no weights and that the student does not make itself.
    Replacements studentsBuffers;
};

/// Other values for the teacher's weights that hold one number throughout. Fresh norms and biases cannot be
/// told apart, and a gate of zeros hides its whole branch.
Replacements variedConstants(const Side &teacher, const Context &context);

} // namespace tensorgraft::proving
