#pragma once

#include "widgets/document/mapped_plan.h"

namespace tensorgraft {

/// Sets `foldedInto` and `lastTwin`. Layers are identical when they are numbered in a row and agree in
/// names, shapes, dtypes and statuses, so that a folded row never hides a difference.
void findIdenticalLayers(MappedSide &side);

/// "0…11" or "block_0…11", from the labels of the first and the last layer.
std::string foldedLabel(const std::string &first, const std::string &last);

} // namespace tensorgraft
