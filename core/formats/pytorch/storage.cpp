#include "core/formats/pytorch/storage.h"

#include "core/base/checked.h"
#include "core/formats/pytorch/encoded_tensors.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <array>

namespace tensorgraft::pytorch {
namespace {

/// A view that repeats its storage may have this many elements.
constexpr std::int64_t maxBroadcastCount = std::int64_t{1} << 36;

constexpr std::array<StorageType, 18> storageTypes = {{
    {"torch.FloatStorage", DType::Float32},
    {"torch.BFloat16Storage", DType::BFloat16},
    {"torch.HalfStorage", DType::Float16},
    {"torch.LongStorage", DType::Int64},
    {"torch.DoubleStorage", DType::Float64},
    {"torch.IntStorage", DType::Int32},
    {"torch.ShortStorage", DType::Int16},
    {"torch.CharStorage", DType::Int8},
    {"torch.ByteStorage", DType::UInt8},
    {"torch.BoolStorage", DType::Bool},
    {"torch.ComplexFloatStorage", DType::Complex64},
    {"torch.ComplexDoubleStorage", DType::Complex128},
    {"torch.QInt8Storage", DType::Int8, "qint8"},
    {"torch.QUInt8Storage", DType::UInt8, "quint8"},
    {"torch.QInt32Storage", DType::Int32, "qint32"},
    {"torch.QUInt4x2Storage", DType::UInt8, "quint4x2", 2},
    {"torch.QUInt2x4Storage", DType::UInt8, "quint2x4", 4},
    {"torch.storage.UntypedStorage", DType::UInt8},
}};

/// TorchScript makes a class name of any dtype. Python has no such classes, so these are never written.
constexpr std::array<StorageType, 10> scriptStorageTypes = {{
    {"torch.UInt16Storage", DType::UInt16},
    {"torch.UInt32Storage", DType::UInt32},
    {"torch.UInt64Storage", DType::UInt64},
    {"torch.Float8_e4m3fnStorage", DType::Float8E4M3FN},
    {"torch.Float8_e5m2Storage", DType::Float8E5M2},
    {"torch.Float8_e4m3fnuzStorage", DType::Float8E4M3FNUZ},
    {"torch.Float8_e5m2fnuzStorage", DType::Float8E5M2FNUZ},
    {"torch.Float8_e8m0fnuStorage", DType::Float8E8M0FNU},
    {"torch.Float4_e2m1fn_x2Storage", DType::Float4E2M1FNx2},
    {"torch.ComplexHalfStorage", DType::Complex32},
}};

std::string_view lastPart(std::string_view name)
{
    return name.substr(name.rfind('.') + 1);
}

} // namespace

const StorageType &storageTypeNamed(std::string_view name)
{
    // By the last part, since old files have torch.cuda.FloatStorage.
    for (const StorageType &known : storageTypes) {
        if (name.starts_with("torch.") && lastPart(name) == lastPart(known.name))
            return known;
    }
    for (const StorageType &known : scriptStorageTypes) {
        if (name == known.name)
            return known;
    }
    throw Error(fmt::format("the storage class '{}' is unknown", name));
}

const StorageType &storageTypeFor(DType dtype)
{
    for (const StorageType &known : storageTypes) {
        if (known.dtype == dtype)
            return known;
    }
    return storageTypes.back();
}

StoragePtr storageIn(const ByteSourcePtr &bytes, std::int64_t offset, const StorageType &type,
                     std::int64_t count, std::string_view key, ByteOrder order)
{
    const std::int64_t length = checkedMultiply(count, elementBytes(type.dtype));
    const bool isWhole = offset == 0 && length == bytes->size();
    return std::make_shared<Storage>(Storage{
        &type, isWhole ? bytes : subrange(bytes, offset, length, fmt::format("the storage '{}'", key)),
        order});
}

StoragePtr partOf(const Storage &whole, std::int64_t offset, std::int64_t count, std::string_view key)
{
    return storageIn(whole.bytes, checkedMultiply(offset, elementBytes(whole.type->dtype)), *whole.type,
                     count, key, whole.order);
}

TensorPtr elementsOf(const Storage &storage, DType dtype)
{
    return rawTensor(storage.bytes, 0, dtype, {storage.bytes->size() / elementBytes(dtype)}, "a storage",
                     storage.order);
}

TensorPtr viewOf(const Storage &storage, DType dtype, std::int64_t offset, const Shape &shape,
                 const Strides &strides)
{
    const std::int64_t count = elementCount(shape);
    const std::int64_t width = elementBytes(dtype);
    const std::int64_t stored = storage.bytes->size() / width;
    if (storage.type->perElement > 1)
        return strided(unpacked(elementsOf(storage, DType::UInt8), storage.type->perElement), offset, shape,
                       strides);
    if (fitsWithin(offset, count, stored) && strides == rowMajorStrides(shape))
        return rawTensor(storage.bytes, offset * width, dtype, shape, "a tensor", storage.order);
    if (count > std::max(stored, maxBroadcastCount)) {
        throw Error(fmt::format("the shape {} is absurdly large for a storage of {} elements",
                                formatShape(shape), stored));
    }
    return strided(elementsOf(storage, dtype), offset, shape, strides);
}

} // namespace tensorgraft::pytorch
