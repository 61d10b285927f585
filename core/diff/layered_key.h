#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tensorgraft {

/// A key seen as a layer and a parameter of it: `blocks.3.attn.qkv.weight`.
struct LayeredKey {
    /// "blocks.3"; without a layer, the first segment.
    std::string group;
    /// "blocks.*.attn.qkv.weight"; without a layer, the key.
    std::string parameter;
    std::optional<std::int64_t> layer;
};

/// The layer is the first segment but the last that is a number, or else that ends in `_` and a number.
LayeredKey splitAtLayer(const std::string &key);

} // namespace tensorgraft
