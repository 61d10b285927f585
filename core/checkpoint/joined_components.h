#pragma once

#include "core/checkpoint/node.h"

namespace tensorgraft {

/// Marks the top of a tree that joins the components of a folder. Its root is the whole, even where a
/// component is called `model`.
class JoinedComponents final : public NativeData {};

} // namespace tensorgraft
