#pragma once

#include "core/base/value.h"
#include "core/formats/containers/pickle/object.h"
#include "core/tensor/tensor.h"

namespace tensorgraft::numpy {

/// Null unless the object is a NumPy or JAX array. Throws Error for a broken one.
TensorPtr pickledArray(const pickle::Pickle &pickle, const pickle::Object &object);

/// The list that holds the elements of an array of objects; null for anything else.
const pickle::Object *objectsOf(const pickle::Object &array);

struct Scalar {
    Value value;
    /// "numpy.float32".
    std::string typeName;
};

/// Nothing unless the object is a NumPy scalar that a Value can hold.
std::optional<Scalar> pickledScalar(const pickle::Pickle &pickle, const pickle::Object &object);

} // namespace tensorgraft::numpy
