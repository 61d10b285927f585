#pragma once

#include "core/checkpoint/node.h"

namespace tensorgraft {

/// The native data of a tensor in a PlainView that is computed from several parts.
struct FoldedWeight final : NativeData {};

inline bool isFoldedWeight(const Node &node)
{
    return dynamic_cast<const FoldedWeight *>(node.native.get()) != nullptr;
}

} // namespace tensorgraft
