#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// A checkpoint, by any of its files, or the variables of a SavedModel. A data file may start with any bytes,
/// so this is to be tried first.
Format tensorFlowFormat();

/// The name of the index that a file of this name would belong to, if it is named like data or a graph.
std::optional<std::string> tensorFlowIndexFor(std::string_view name);

} // namespace tensorgraft
