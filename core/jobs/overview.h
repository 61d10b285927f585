#pragma once

#include "core/base/context.h"
#include "core/checkpoint/root.h"

#include <span>

// What a viewer shows of a model beyond its keys.
namespace tensorgraft::jobs {

/// The positions of `keys`, which are those of `file` or made of them and in its order, in the model's order:
/// the file's own where that means something, and otherwise the usual order of layers with such names.
std::vector<std::size_t> modelOrderOf(std::span<const std::string_view> keys, const Rooted &file);

/// In its file, where a quantised tensor is smaller than its values.
std::int64_t storedBytesOf(const TensorPtr &tensor);

/// Whether a folder is one model or checkpoint, and not merely a place where some lie.
bool isModelFolder(const std::string &path, const Context &context);

/// The variants, such as "fp16", of the weights in a model's folder or its components; none for a file.
std::vector<std::string> variantsIn(const std::string &path);

} // namespace tensorgraft::jobs
