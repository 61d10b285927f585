#pragma once

#include "core/compute/graph.h"

namespace tensorgraft::pt2 {

constexpr std::int64_t maxGraphBytes = 512 << 20;
constexpr std::int64_t maxGraphValues = 1 << 22;

/// Reads the JSON of torch's serialised ExportedProgram, which is `models/model.json` in a `.pt2` file.
/// Nothing runs. Nodes may still change values; see makeFunctional(). Throws Error for what is damaged, past
/// a limit, or not supported.
compute::Graph readGraph(std::string_view json);

} // namespace tensorgraft::pt2
