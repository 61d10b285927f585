#pragma once

#include "core/prove/repair/way.h"

#include <set>

namespace tensorgraft::proving {

/// Whether the code cuts the product's channels into parts, and throws one away.
bool losesOutputs(const Layer &layer, const Dataflow &flow);

/// The student's weights of which no run can show all, whatever the inputs' values:
/// - Idle ones multiply zeros that the code makes, or weigh values that are all one bias.
/// - Others are joined from several sources by their ways, and the code throws a part of their outputs away.
std::set<std::string> idleWeightsOf(const Side &student, const Ways &ways);

} // namespace tensorgraft::proving
