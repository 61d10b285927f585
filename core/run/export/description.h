#pragma once

#include "core/run/program/program.h"

// How resources/export describes a program, and how a stored trace keeps it.
//
// Its graph is JSON with the fields of compute::Graph. A value without a dtype is a number. An operand is
// plain JSON, or one of {"value": ID}, {"dtype": NAME}, {"layout": N}, {"memory_format": N} and {"device":
// NAME}. Its tensors are `weights/KEY`, `constants/KEY`, `input/NAME` and `runs/RUN/ID`.
namespace tensorgraft {

constexpr std::string_view weightsKey = "weights";

/// Nothing runs. Throws Error for what is damaged.
Program programFrom(std::string name, const Value &graph, const KeyedTensors &tensors, Rooted weights);

/// Those of a table of {key, dtype, shape, offset}. A null offset is a shape without values, and `ties` names
/// for some keys the earlier one that holds the same tensor.
KeyedTensors tensorsOfTable(const Value &table, const Value &ties, const ByteSourcePtr &data,
                            const std::string &owner);

/// An entry of such a table, without its offset.
Value tableEntryOf(const KeyedTensor &tensor);

} // namespace tensorgraft
