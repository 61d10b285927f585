#pragma once

#include "core/base/value.h"
#include "core/tensor/dtype.h"
#include "core/tensor/shape.h"

// The parts of torch's export schema that both the graph and the lists of weights use. Each throws Error.
namespace tensorgraft::pt2 {

/// A union is a map with one field, whose name says which member it is.
const Field &memberOf(const Value &choice);

DType dtypeNumbered(std::int64_t number);

enum class Symbolic { AsUnknown, AsExported };

/// Of a list of sizes or strides. One that is not known is -1.
Shape sizesOf(const Value &sizes, Symbolic symbolic = Symbolic::AsUnknown);

} // namespace tensorgraft::pt2
