#pragma once

#include "core/formats/containers/pickle/object.h"
#include "core/tensor/tensor.h"

// A DTensor or a ShardedTensor, of which torch.save writes only what its own rank holds.
namespace tensorgraft::pytorch {

/// How the problem begins that a file has for such tensors.
constexpr std::string_view ranksPartCause = "it has only one rank's part of a DTensor or ShardedTensor";

/// A state is a dict, or for a class with `__slots__` a pair of them. Null when there is no such field.
const pickle::Object *fieldOf(const pickle::Object *state, std::string_view name);

bool isDistributedTensor(const pickle::Object &object);

/// The rank's tensor; null when it has none, or several.
const pickle::Object *localTensorOf(const pickle::Object &distributed);

/// Whether other ranks hold more of it, or terms that must be added to it.
bool isOneRanksPart(const pickle::Object &distributed, const Tensor &local);

/// The same values, with the class as their storedAs().
TensorPtr asStoredIn(const pickle::Object &distributed, TensorPtr local);

} // namespace tensorgraft::pytorch
