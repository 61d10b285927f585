#include "core/formats/onnx/tensors.h"

#include "core/base/text.h"
#include "core/formats/containers/chunks/chunked_tensor.h"
#include "core/formats/containers/chunks/decoded_chunks.h"
#include "core/formats/containers/chunks/packed_blocks.h"
#include "core/formats/onnx/scattered.h"

#include <fmt/core.h>

#include <cstring>

namespace tensorgraft::onnx {
namespace {

using namespace protobuf;

enum TensorField {
    Dims = 1,
    DataType = 2,
    FloatData = 4,
    Int32Data = 5,
    Int64Data = 7,
    TensorName = 8,
    RawData = 9,
    DoubleData = 10,
    UInt64Data = 11,
    ExternalData = 13,
    DataLocation = 14,
};
enum SparseField { SparseValues = 1, SparseIndices = 2, SparseDims = 3 };

constexpr std::int64_t stringType = 8;

std::optional<DType> plainDType(std::int64_t type)
{
    using enum DType;
    static constexpr std::array fromOne = {
        Float32,    UInt8,          Int8,       UInt16,   Int16,        Int32,
        Int64,      Opaque,         Bool,       Float16,  Float64,      UInt32,
        UInt64,     Complex64,      Complex128, BFloat16, Float8E4M3FN, Float8E4M3FNUZ,
        Float8E5M2, Float8E5M2FNUZ, Opaque,     Opaque,   Opaque,       Float8E8M0FNU};
    const DType dtype = type >= 1 && type <= std::ssize(fromOne) ? fromOne[type - 1] : Opaque;
    return dtype == Opaque ? std::nullopt : std::optional(dtype);
}

BlockEncoding narrowIntegers(int bits, bool isSigned)
{
    const auto decode = [=](const std::uint8_t *block, std::byte *out) {
        const int signBit = isSigned ? 1 << (bits - 1) : 0;
        for (int i = 0; i < 8 / bits; ++i)
            out[i] = static_cast<std::byte>(((*block >> i * bits & ((1 << bits) - 1)) ^ signBit) - signBit);
    };
    return {fmt::format("{}int{}", isSigned ? "" : "u", bits), isSigned ? DType::Int8 : DType::UInt8,
            8 / bits, 1, decode};
}

void decodeFloat4(const std::uint8_t *block, std::byte *out)
{
    constexpr std::array<float, 8> magnitudes = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    for (int i = 0; i < 2; ++i) {
        const int nibble = *block >> 4 * i;
        reinterpret_cast<float *>(out)[i] = nibble & 8 ? -magnitudes[nibble & 7] : magnitudes[nibble & 7];
    }
}

/// Numbers narrower than a byte, the lowest bits first. They are read as the nearest dtype that we have.
std::optional<BlockEncoding> narrowEncoding(std::int64_t type)
{
    switch (type) {
    case 21: return narrowIntegers(4, false);
    case 22: return narrowIntegers(4, true);
    case 23: return BlockEncoding{"float4_e2m1fn", DType::Float32, 2, 1, decodeFloat4};
    case 25: return narrowIntegers(2, false);
    case 26: return narrowIntegers(2, true);
    default: return std::nullopt;
    }
}

/// Where a tensor without raw data keeps its numbers.
std::pair<int, Wire> typedFieldOf(DType dtype)
{
    if (dtype == DType::Float32 || dtype == DType::Complex64)
        return {FloatData, Wire::Fixed32};
    if (dtype == DType::Float64 || dtype == DType::Complex128)
        return {DoubleData, Wire::Fixed64};
    if (dtype == DType::UInt32 || dtype == DType::UInt64)
        return {UInt64Data, Wire::Varint};
    return {dtype == DType::Int64 ? Int64Data : Int32Data, Wire::Varint};
}

/// Varints have no random access, so all are decoded when the first is needed.
TensorPtr repeatedNumbers(const ByteSourcePtr &file, Span message, int number, DType dtype,
                          const Shape &shape)
{
    const auto decoded = std::make_shared<DecodedChunks>(file->name(), dtype, shape, shape);
    const std::int64_t width = elementBytes(dtype) / (isComplex(dtype) ? 2 : 1);
    return chunkedTensor(dtype, shape, shape, [=](const Shape &, std::int64_t, const Context &context) {
        const auto decode = [&](const DecodedChunks::Sink &sink) {
            FieldReader in(file, ByteOrder::Little, context);
            std::array<std::byte, 32 << 10> batch{};
            std::int64_t filled = 0;
            const auto add = [&](std::int64_t bits) {
                std::memcpy(batch.data() + filled, &bits, width);
                filled += width;
                if (filled == std::ssize(batch))
                    sink(batch.data(), std::exchange(filled, 0));
            };
            forEachField(in, message, [&](const WireField &field) {
                if (field.number == number)
                    forEachNumber(in, field, typedFieldOf(dtype).second, add);
            });
            sink(batch.data(), filled);
        };
        return rawTensor(decoded->get(0, decode), 0, dtype, shape, "a tensor");
    });
}

void appendSizes(FieldReader &in, const WireField &field, Shape &shape)
{
    forEachNumber(in, field, Wire::Varint, [&](std::int64_t size) {
        if (shape.size() == maxRank)
            throw Error(
                fmt::format("the tensor at offset {} has more than {} axes", field.span.begin, maxRank));
        shape.push_back(size);
    });
}

} // namespace

struct TensorReader::Description {
    Span message;
    std::string name;
    std::int64_t type = 0;
    Shape shape;
    std::optional<Span> raw;
    bool isExternal = false;
    std::string location;
    std::string offset = "0";
    std::string length;

    std::string what() const { return fmt::format("tensor '{}'", printable(name)); }
};

TensorReader::Description TensorReader::describeDense(Span message)
{
    Description tensor{message};
    forEachField(m_in, message, [&](const WireField &field) {
        if (field.number == Dims) {
            appendSizes(m_in, field, tensor.shape);
        } else if (field.holdsInteger(DataType)) {
            tensor.type = field.integer;
        } else if (field.holdsBytes(TensorName)) {
            tensor.name = textAt(m_in, field.span);
        } else if (field.holdsBytes(RawData)) {
            tensor.raw = field.span;
        } else if (field.holdsInteger(DataLocation)) {
            tensor.isExternal = field.integer == 1;
        } else if (field.holdsBytes(ExternalData)) {
            auto [name, value] = pairAt(m_in, field.span);
            if (name == "location" || name == "offset" || name == "length")
                (name == "location" ? tensor.location
                 : name == "offset" ? tensor.offset
                                    : tensor.length) = value;
        }
    });
    return tensor;
}

NamedTensor TensorReader::dense(Span message)
{
    const Description tensor = describeDense(message);
    if (const std::optional<DType> dtype = plainDType(tensor.type))
        return {tensor.name, storedElements(tensor, *dtype, tensor.shape)};
    if (const std::optional<BlockEncoding> encoding = narrowEncoding(tensor.type)) {
        const Shape bytes = {(elementCount(tensor.shape) + encoding->elements - 1) / encoding->elements};
        return {tensor.name, unpacked(storedElements(tensor, DType::UInt8, bytes), tensor.shape, *encoding)};
    }
    const std::string type = tensor.type == stringType ? "string" : fmt::format("ONNX type {}", tensor.type);
    return {tensor.name,
            shapeOnlyTensor(DType::Opaque, tensor.shape,
                            fmt::format("values of the type '{}' cannot be read as numbers", type), type)};
}

TensorPtr TensorReader::storedElements(const Description &tensor, DType dtype, const Shape &shape)
{
    const std::int64_t needed = bytesOf(dtype, elementCount(shape));
    const auto wrongSize = [&](std::int64_t found) {
        return Error(fmt::format("{} has {} bytes of data, which do not fit {} {}", tensor.what(), found,
                                 dtypeName(dtype), formatShape(shape)));
    };
    if (tensor.isExternal) {
        if (!tensor.length.empty() && parseInteger(tensor.length) != needed)
            throw wrongSize(parseInteger(tensor.length).value_or(0));
        return rawTensor(externalBytes(tensor, needed), 0, dtype, shape, tensor.what());
    }
    if (tensor.raw) {
        if (tensor.raw->size() != needed)
            throw wrongSize(tensor.raw->size());
        return rawTensor(m_in.source(), tensor.raw->begin, dtype, shape, tensor.what());
    }
    const std::pair<int, Wire> typed = typedFieldOf(dtype);
    std::int64_t found = 0;
    Span last;
    forEachField(m_in, tensor.message, [&](const WireField &field) {
        if (field.number == typed.first) {
            found += field.span.size();
            last = field.span;
        }
    });
    // A varint takes one to ten bytes.
    const std::int64_t count = elementCount(shape);
    if (typed.second == Wire::Varint ? found < count || found > 10 * count : found != needed)
        throw wrongSize(found);
    if (count == 0 || (typed.second != Wire::Varint && last.size() == needed))
        return rawTensor(m_in.source(), last.begin, dtype, shape, tensor.what());
    return repeatedNumbers(m_in.source(), tensor.message, typed.first, dtype, shape);
}

ByteSourcePtr TensorReader::externalBytes(const Description &tensor, std::int64_t length)
{
    ByteSourcePtr &file = m_externalFiles[tensor.location];
    if (!file) {
        m_folder->resolve(tensor.location);
        if (!m_folder->hasFile(tensor.location)) {
            throw Error(fmt::format("the file '{}', which holds the values of {}, is missing",
                                    printable(tensor.location), tensor.what()));
        }
        file = m_folder->open(tensor.location);
    }
    const std::optional<std::int64_t> offset = parseInteger(tensor.offset);
    if (!offset)
        throw Error(fmt::format("{} has the offset '{}'", tensor.what(), printable(tensor.offset)));
    return subrange(file, *offset, length, tensor.what());
}

NamedTensor TensorReader::sparse(Span message)
{
    NamedTensor values;
    TensorPtr indices;
    Shape shape;
    forEachField(m_in, message, [&](const WireField &field) {
        if (field.holdsBytes(SparseValues))
            values = dense(field.span);
        else if (field.holdsBytes(SparseIndices))
            indices = dense(field.span).tensor;
        else if (field.number == SparseDims)
            appendSizes(m_in, field, shape);
    });
    if (!values.tensor || !indices)
        throw Error(fmt::format("the sparse tensor at offset {} lacks its values or indices", message.begin));
    return {values.name, scattered(values.tensor, indices, std::move(shape))};
}

TensorPtr TensorReader::numbers(Span message, int field, DType dtype, bool isScalar)
{
    std::int64_t count = 0;
    forEachField(m_in, message, [&](const WireField &found) {
        if (found.number == field)
            forEachNumber(m_in, found, typedFieldOf(dtype).second, [&](std::int64_t) { ++count; });
    });
    if (isScalar && count == 0)
        return tensorInMemory(dtype, {}, &count); // Protobuf may leave out a zero.
    return repeatedNumbers(m_in.source(), message, field, dtype, isScalar ? Shape{} : Shape{count});
}

} // namespace tensorgraft::onnx
