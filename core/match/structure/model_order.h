#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace tensorgraft::matching {

/// The positions of the keys, in the order in which a model is likely to use them: a guess from their words,
/// for files that sort their keys. Those of one group stay together.
std::vector<std::size_t> likelyOrderOf(std::span<const std::string_view> keys);

} // namespace tensorgraft::matching
