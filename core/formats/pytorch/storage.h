#pragma once

#include "core/tensor/stored.h"

namespace tensorgraft::pytorch {

struct StorageType {
    /// "torch.FloatStorage".
    std::string_view name;
    DType dtype = DType::UInt8;
    /// "qint8", for the integers of a quantised tensor.
    std::string_view quantisedName;
    /// More than one where they are packed.
    int perElement = 1;
};

/// Throws Error unless it is a storage class.
const StorageType &storageTypeNamed(std::string_view name);
/// The untyped storage, which counts bytes, for dtypes without a class of their own.
const StorageType &storageTypeFor(DType dtype);

/// The bytes that tensors are views of.
struct Storage {
    const StorageType *type = nullptr;
    ByteSourcePtr bytes;
    ByteOrder order = ByteOrder::Little;
};

using StoragePtr = std::shared_ptr<const Storage>;

/// A storage of `count` elements at `offset`; throws FileError unless they lie inside `bytes`.
StoragePtr storageIn(const ByteSourcePtr &bytes, std::int64_t offset, const StorageType &type,
                     std::int64_t count, std::string_view key, ByteOrder order = ByteOrder::Little);

/// A storage that is `count` elements of another, from `offset`.
StoragePtr partOf(const Storage &whole, std::int64_t offset, std::int64_t count, std::string_view key);

/// All of a storage, as elements of `dtype` on one axis.
TensorPtr elementsOf(const Storage &storage, DType dtype);
/// Offset and strides count elements. Throws Error when the view reaches outside.
TensorPtr viewOf(const Storage &storage, DType dtype, std::int64_t offset, const Shape &shape,
                 const Strides &strides);

} // namespace tensorgraft::pytorch
