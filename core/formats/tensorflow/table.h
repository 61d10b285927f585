#pragma once

#include "core/io/byte_source.h"

#include <map>

namespace tensorgraft::tensorflow {

using SortedTable = std::map<std::string, std::string>;

bool endsLikeTable(const ByteSource &file);
/// Throws Error for a damaged one, and past the limits.
SortedTable readTable(const ByteSource &file, const Context &context);

/// TensorFlow stores a CRC-32C rotated and offset.
std::uint32_t unmaskedCrc(std::uint32_t stored);

} // namespace tensorgraft::tensorflow
