#include "core/formats/ndarray/arrays.h"

#include "core/tensor/views.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace tensorgraft::numpy {
namespace {

constexpr std::array<std::pair<std::string_view, DType>, 15> codes = {{
    {"<f4", DType::Float32},
    {"<f2", DType::Float16},
    {"<f8", DType::Float64},
    {"|b1", DType::Bool},
    {"|u1", DType::UInt8},
    {"|i1", DType::Int8},
    {"<u2", DType::UInt16},
    {"<i2", DType::Int16},
    {"<u4", DType::UInt32},
    {"<i4", DType::Int32},
    {"<u8", DType::UInt64},
    {"<i8", DType::Int64},
    {"<c8", DType::Complex64},
    {"<c16", DType::Complex128},
    // NumPy has no bfloat16, and saves that of ml_dtypes as two anonymous bytes.
    {"<V2", DType::BFloat16},
}};

} // namespace

ElementType elementTypeOf(std::string code)
{
    ElementType type{.order = code.starts_with('>') ? ByteOrder::Big : ByteOrder::Little,
                     .code = std::move(code)};
    const std::string_view letters =
        std::string_view(type.code).substr(type.code.find_first_of("<>|=") == 0 ? 1 : 0);
    for (const auto &[known, dtype] : codes) {
        if (known.substr(1) == letters)
            type.dtype = dtype;
    }
    // How the two common float8 types of ml_dtypes are saved. NumPy's own single bytes are "|V1".
    if (type.code == "<f1" || type.code == "<V1")
        type.dtype = type.code == "<f1" ? DType::Float8E5M2 : DType::Float8E4M3FN;
    return type;
}

std::string_view codeOf(DType dtype)
{
    const auto *found = std::ranges::find(codes, dtype, &std::pair<std::string_view, DType>::second);
    return found == codes.end() ? std::string_view() : found->first;
}

TensorPtr arrayIn(ByteSourcePtr bytes, std::int64_t offset, const ElementType &type, Shape shape,
                  bool isFortran, std::string_view what)
{
    if (type.dtype == DType::Opaque)
        return shapeOnlyTensor(type.dtype, std::move(shape),
                               "an array of " + type.code + " holds no plain numbers", type.code);
    if (!isFortran)
        return rawTensor(std::move(bytes), offset, type.dtype, std::move(shape), what, type.order);
    std::vector<std::size_t> reversed(shape.size());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    std::ranges::reverse(shape);
    return permuted(rawTensor(std::move(bytes), offset, type.dtype, std::move(shape), what, type.order),
                    reversed);
}

} // namespace tensorgraft::numpy
