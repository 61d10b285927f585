#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/compute/script.h"

namespace tensorgraft {

/// An input, an output or a weight. A name is a path joined by `/`, and is empty for a bare tensor.
struct KeyedTensor {
    std::string name;
    TensorPtr tensor;
};

using KeyedTensors = std::vector<KeyedTensor>;

/// In the file's order, by whole key.
KeyedTensors tensorsIn(const Checkpoint &checkpoint);
/// One flat map, whose slashes nest in the formats that do.
Contents contentsOf(const KeyedTensors &tensors);

/// The tensor called `name`, or those inside it, with that part of their names removed.
KeyedTensors within(const KeyedTensors &tensors, std::string_view name);
/// The same, but throws Error, saying that `owner` has no such `noun`, when there are none.
KeyedTensors chosenFrom(const KeyedTensors &tensors, std::string_view name, std::string_view owner,
                        std::string_view noun);
/// The inverse of within().
KeyedTensors inside(std::string_view name, KeyedTensors tensors);
bool isWithin(std::string_view key, std::string_view name);

/// Whether they are the items of a tuple, which a file may list in any order. If so, puts them in theirs.
bool sortIfNumbered(KeyedTensors &tensors);

/// "'a', 'b' and 3 more".
std::string listNames(const KeyedTensors &tensors);

compute::NamedArray arrayOf(const KeyedTensor &tensor, const Context &context);
KeyedTensor tensorOf(const compute::NamedArray &array);

} // namespace tensorgraft
