#pragma once

#include "core/checkpoint/root.h"

#include <span>

// What a viewer shows of a model beyond its keys.
namespace tensorgraft::jobs {

/// The positions of `keys`, which are those of `file` or made of them and in its order, in the model's order:
/// the file's own where that means something, and otherwise the usual order of layers with such names.
std::vector<std::size_t> modelOrderOf(std::span<const std::string_view> keys, const Rooted &file);

/// In its file, where a quantised tensor is smaller than its values.
std::int64_t storedBytesOf(const TensorPtr &tensor);

} // namespace tensorgraft::jobs
