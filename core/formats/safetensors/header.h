#pragma once

#include "core/checkpoint/checkpoint.h"

#include <array>

// A file is a u64 N, N bytes of JSON, and the data. The JSON maps each name to
// {dtype, shape, data_offsets: [begin, end)}, counted from the start of the data, which they tile exactly.
namespace tensorgraft::safetensors {

constexpr std::int64_t maxHeaderBytes = 100'000'000;
constexpr std::string_view metadataKey = "__metadata__";

constexpr std::array<std::pair<std::string_view, DType>, 22> dtypes = {{
    {"F32", DType::Float32},
    {"BF16", DType::BFloat16},
    {"F16", DType::Float16},
    {"F64", DType::Float64},
    {"BOOL", DType::Bool},
    {"U8", DType::UInt8},
    {"I8", DType::Int8},
    {"U16", DType::UInt16},
    {"I16", DType::Int16},
    {"U32", DType::UInt32},
    {"I32", DType::Int32},
    {"U64", DType::UInt64},
    {"I64", DType::Int64},
    {"C64", DType::Complex64},
    {"F8_E4M3", DType::Float8E4M3FN},
    {"F8_E5M2", DType::Float8E5M2},
    {"F8_E4M3FNUZ", DType::Float8E4M3FNUZ},
    {"F8_E5M2FNUZ", DType::Float8E5M2FNUZ},
    {"F8_E8M0", DType::Float8E8M0FNU},
    {"F6_E2M3", DType::Float6E2M3FN},
    {"F6_E3M2", DType::Float6E3M2FN},
    {"F4", DType::Float4E2M1FN},
}};

Contents read(const ByteSourcePtr &bytes);

} // namespace tensorgraft::safetensors
