#pragma once

#include "core/run/program/program.h"

// The Python package exports its caller's modules where they live, and hands each over as NAME.tgraph: the
// JSON of description.h, with the elements of its tensors in NAME.tgraph.bin. Both last only for the call.
namespace tensorgraft {

bool isHandedGraph(const std::string &path);
/// Nothing runs. Throws FileError.
ProgramPtr openHandedGraph(const std::string &path);

} // namespace tensorgraft
