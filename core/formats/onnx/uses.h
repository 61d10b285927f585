#pragma once

#include "core/base/context.h"
#include "core/formats/graph_use.h"

namespace tensorgraft::onnx {

/// As much of a NodeProto as tells what its inputs are.
struct Operator {
    std::string type;
    std::string name;
    /// What torch's newer exporter notes: a Python list of the modules around it, and then its own name.
    std::string scopes;
    /// Before the names in its subgraph or function.
    std::shared_ptr<const std::string> prefix;
    std::vector<std::string> inputs;
    std::string output;
    /// Gemm's `transA` and `transB`.
    bool transposesA = false;
    bool transposesB = false;
    bool runsBackward = false;
    bool linearBeforeReset = false;
};

/// Gives each tensor its GraphUse. The operators are in the file's order, in which none precedes its inputs.
void attachUses(std::vector<Child> &tensors, const std::vector<Operator> &operators, const Context &context);

} // namespace tensorgraft::onnx
