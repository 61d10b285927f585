#pragma once

#include "core/checkpoint/node.h"

// The entries of a `*_states.pt`.
namespace tensorgraft::deepspeed {

/// Null where it is absent or None.
const Node *optionalChild(const Node &node, std::string_view name);
/// Throws Error instead.
const Node &child(const Node &node, std::string_view name);
Value valueAt(const Node &node, std::string_view name);

struct Parameter {
    std::string name;
    Shape shape;
};

std::vector<Parameter> parametersIn(const Node &shapes);

/// Throws Error where a rank's facts and those of rank 0 are both known, and differ.
void requireSame(const Value::Map &facts, const Value::Map &first);
[[noreturn]] void throwMisfit();

} // namespace tensorgraft::deepspeed
