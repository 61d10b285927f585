#include "core/formats/tflite/constants.h"

#include "core/formats/containers/chunks/packed_blocks.h"
#include "core/formats/pytorch/encoded_tensors.h"
#include "core/formats/tflite/sparse.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft::tflite {
namespace {

enum TensorField : std::uint8_t { Sizes = 0, Type = 1, Quantization = 4, Sparsity = 6 };
enum QuantizationField : std::uint8_t { Minima = 0, Scales = 2, ZeroPoints = 3, DetailsType = 4, Axis = 6 };

struct LiteType {
    DType dtype;
    /// Where that is not the dtype's.
    std::string_view name;
    /// For integers that share a byte, lowest bits first.
    int bits = 0;
};

/// In the order of their numbers.
constexpr auto liteTypes = std::to_array<LiteType>({
    {DType::Float32},
    {DType::Float16},
    {DType::Int32},
    {DType::UInt8},
    {DType::Int64},
    {DType::Opaque, "string"},
    {DType::Bool},
    {DType::Int16},
    {DType::Complex64},
    {DType::Int8},
    {DType::Float64},
    {DType::Complex128},
    {DType::UInt64},
    {DType::Opaque, "resource"},
    {DType::Opaque, "variant"},
    {DType::UInt32},
    {DType::UInt16},
    {DType::Int8, "int4", 4},
    {DType::BFloat16},
    {DType::Int8, "int2", 2},
    {DType::UInt8, "uint4", 4},
    {DType::Float8E4M3FN},
    {DType::Float8E5M2},
});

TensorPtr storedValues(const LiteType &type, Shape shape, Extent data, const ByteSourcePtr &file)
{
    const std::int64_t count = elementCount(shape);
    const int perByte = type.bits == 0 ? 1 : 8 / type.bits;
    const std::int64_t needed = bytesOf(type.dtype, count / perByte + (count % perByte != 0 ? 1 : 0));
    if (needed != data.count)
        throw Error(fmt::format("it needs {} bytes, but has {}", needed, data.count));
    if (type.bits == 0)
        return rawTensor(file, data.offset, type.dtype, std::move(shape), "a tensor");
    const auto decode = [bits = type.bits, isSigned = type.dtype == DType::Int8](const std::uint8_t *in,
                                                                                 std::byte *out) {
        const int sign = isSigned ? 1 << (bits - 1) : 0;
        for (int shift = 0; shift < 8; shift += bits)
            *out++ = static_cast<std::byte>(((*in >> shift & ((1 << bits) - 1)) ^ sign) - sign);
    };
    return unpacked(rawTensor(file, data.offset, DType::UInt8, {data.count}, "a tensor"), std::move(shape),
                    {std::string(type.name), type.dtype, perByte, 1, decode});
}

TensorPtr withScalesApplied(TensorPtr values, const std::string &name, const Table &quantization,
                            const ByteSourcePtr &file)
{
    const Extent scales = quantization.vector(Scales);
    const Extent zeros = quantization.vector(ZeroPoints, 8);
    if (zeros.count > 1 && zeros.count != scales.count)
        throw Error(fmt::format("it has {} scales, but {} zero points", scales.count, zeros.count));
    pytorch::Quantisation scheme{
        .name = "quantised " + name,
        .scales = rawTensor(file, scales.offset, DType::Float32, {scales.count}, "a tensor's scales"),
        .zeroPoints = broadcast(zeros.count == 0 ? constantTensor(DType::Int64, {1}, 0)
                                                 : rawTensor(file, zeros.offset, DType::Int64, {zeros.count},
                                                             "a tensor's zero points"),
                                {scales.count})};
    // Early converters gave a bias the axis of its kernel.
    if (scales.count > 1)
        scheme.axis = values->rank() == 1 ? 0 : quantization.number<std::int32_t>(Axis);
    return pytorch::dequantised(std::move(values), std::move(scheme));
}

} // namespace

TensorPtr constantOf(const Table &tensor, Extent data, const ByteSourcePtr &file)
{
    const std::size_t number = tensor.number<std::uint8_t>(Type);
    if (number >= liteTypes.size())
        return undecodedConstant(tensor, fmt::format("TFLite type {}", number));
    const LiteType &type = liteTypes[number];
    const std::string name(type.name.empty() ? dtypeName(type.dtype) : type.name);
    const std::optional<Table> sparsity = tensor.table(Sparsity);
    if (type.dtype == DType::Opaque || (sparsity && type.bits != 0))
        return undecodedConstant(tensor, sparsity ? "sparse " + name : name);

    // A float tensor may carry the range that training saw, which does not change its values.
    const bool canBeQuantised = isInteger(type.dtype) || isFloat8(type.dtype);
    const std::optional<Table> quantization = canBeQuantised ? tensor.table(Quantization) : std::nullopt;
    const bool hasScales = quantization && quantization->vector(Scales).count > 0;
    if (quantization && quantization->number<std::uint8_t>(DetailsType) != 0)
        return undecodedConstant(tensor, name + " quantised in blocks or by a custom scheme");
    if (quantization && !hasScales && quantization->vector(Minima).count > 0 && bitsOf(type.dtype) <= 16)
        return undecodedConstant(tensor, name + " quantised without a scale");

    const Shape shape = tensor.integers(Sizes, maxRank);
    TensorPtr values =
        storedValues(type, sparsity ? Shape{data.count / elementBytes(type.dtype)} : shape, data, file);
    if (sparsity)
        values = densified(std::move(values), shape, *sparsity, file);
    return hasScales ? withScalesApplied(std::move(values), name, *quantization, file) : values;
}

TensorPtr undecodedConstant(const Table &tensor, const std::string &storedAs)
{
    return shapeOnlyTensor(DType::Opaque, tensor.integers(Sizes, maxRank),
                           fmt::format("values stored as {} can be listed, but not decoded", storedAs),
                           storedAs);
}

bool isSparse(const Table &tensor)
{
    return tensor.table(Sparsity).has_value();
}

} // namespace tensorgraft::tflite
