#pragma once

#include "core/io/byte_source.h"

#include <unordered_map>

namespace tensorgraft::tensorflow {

struct SavedVariable {
    /// As it was made: "dense/kernel".
    std::string name;
    /// TensorFlow saves a variable by the shortest path to it, which may lead through an optimizer that
    /// trains it. Then this is the shortest that does not, and otherwise empty.
    std::string ownPath;
};

/// By their keys in the checkpoint.
using SavedVariables = std::unordered_map<std::string, SavedVariable>;

/// Throws Error.
SavedVariables variablesIn(const ByteSourcePtr &objectGraph);

} // namespace tensorgraft::tensorflow
