#pragma once

#include "core/tensor/tensor.h"

#include <QString>

namespace tensorgraft {

struct InspectedTensor {
    /// Plain text, such as "Source: blocks.0.attn.qkv.weight".
    QString title;
    /// Null when there is none. It may be shapes only.
    TensorPtr tensor;
    /// For a position table: its rows and columns of tokens, and the tokens before them. What is left
    /// out is worked out where the shape settles it.
    Shape grid;
    std::optional<std::int64_t> prefixTokens;
};

struct InspectedTensors {
    InspectedTensor source;
    InspectedTensor converted;
    InspectedTensor target;
    /// Whether the source's cells can be edited, or the converted tensor's where there is one.
    bool editable = false;
    /// Where LibTorch computes.
    std::string device = "auto";
};

} // namespace tensorgraft
