#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorgraft {

enum class DType : std::uint8_t {
    Bool,
    UInt8,
    Int8,
    UInt16,
    Int16,
    UInt32,
    Int32,
    UInt64,
    Int64,
    Float16,
    BFloat16,
    Float32,
    Float64,
    Float8E4M3FN,
    Float8E5M2,
    Float8E4M3FNUZ,
    Float8E5M2FNUZ,
    Float8E8M0FNU,
    Complex32,
    Complex64,
    Complex128,
    /// Torch's pair of four-bit floats in a byte, counted as one element.
    Float4E2M1FNx2,
    /// Elements smaller than a byte. They can be copied whole, and nothing else.
    Float4E2M1FN,
    Float6E2M3FN,
    Float6E3M2FN,
    /// Listed but not readable as numbers: strings, records, unknown quantisations.
    Opaque,
};

/// Torch's name, such as `bfloat16`.
std::string_view dtypeName(DType dtype);
/// Also takes the usual short forms (`bf16`, `half`, `torch.float16`).
std::optional<DType> findDType(std::string_view name);
/// As findDType(), but throws Error with the nearest valid name.
DType parseDType(std::string_view name);
std::vector<std::string> dtypeNames();

int bitsOf(DType dtype);
/// Throws Error for the dtypes whose elements are not whole bytes.
std::int64_t elementBytes(DType dtype);
/// The size of `count` elements; throws Error on overflow.
std::int64_t bytesOf(DType dtype, std::int64_t count);

/// Real floating types that hold one number in each element.
bool isFloating(DType dtype);
bool isFloat8(DType dtype);
bool isInteger(DType dtype);
bool isComplex(DType dtype);
/// Bool, integer or floating: whatever can be read as one real number an element.
bool isReal(DType dtype);
bool hasWholeBytes(DType dtype);

} // namespace tensorgraft
