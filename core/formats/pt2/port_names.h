#pragma once

#include "core/base/value.h"

namespace tensorgraft::pt2 {

/// As Graph::Port has them, for each leaf of what `forward` takes and returns, be it a tensor or not.
struct PortNames {
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
};

/// From the pytree specs of a serialised `graph_module`. Throws Error.
PortNames portNamesOf(const Value &graphModule);

} // namespace tensorgraft::pt2
