#include "core/tensor/dtype.h"

#include "core/base/checked.h"
#include "core/base/text.h"

#include <fmt/core.h>

#include <array>

namespace tensorgraft {
namespace {

enum class Family { Bool, Integer, Floating, Complex, Packed };

struct Traits {
    std::string_view name;
    int bits;
    Family family;
    std::array<std::string_view, 2> shortNames;
};

// In the order of DType.
constexpr std::array<Traits, static_cast<std::size_t>(DType::Opaque) + 1> allTraits = {{
    {"bool", 8, Family::Bool, {}},
    {"uint8", 8, Family::Integer, {}},
    {"int8", 8, Family::Integer, {}},
    {"uint16", 16, Family::Integer, {}},
    {"int16", 16, Family::Integer, {"short"}},
    {"uint32", 32, Family::Integer, {}},
    {"int32", 32, Family::Integer, {"int"}},
    {"uint64", 64, Family::Integer, {}},
    {"int64", 64, Family::Integer, {"long"}},
    {"float16", 16, Family::Floating, {"fp16", "half"}},
    {"bfloat16", 16, Family::Floating, {"bf16"}},
    {"float32", 32, Family::Floating, {"fp32", "float"}},
    {"float64", 64, Family::Floating, {"fp64", "double"}},
    {"float8_e4m3fn", 8, Family::Floating, {}},
    {"float8_e5m2", 8, Family::Floating, {}},
    {"float8_e4m3fnuz", 8, Family::Floating, {}},
    {"float8_e5m2fnuz", 8, Family::Floating, {}},
    {"float8_e8m0fnu", 8, Family::Floating, {}},
    {"complex32", 32, Family::Complex, {}},
    {"complex64", 64, Family::Complex, {}},
    {"complex128", 128, Family::Complex, {}},
    {"float4_e2m1fn_x2", 8, Family::Packed, {}},
    {"float4_e2m1fn", 4, Family::Packed, {}},
    {"float6_e2m3fn", 6, Family::Packed, {}},
    {"float6_e3m2fn", 6, Family::Packed, {}},
    {"opaque", 0, Family::Packed, {}},
}};

const Traits &traitsOf(DType dtype)
{
    return allTraits[static_cast<std::size_t>(dtype)];
}

} // namespace

std::string_view dtypeName(DType dtype)
{
    return traitsOf(dtype).name;
}

std::optional<DType> findDType(std::string_view name)
{
    constexpr std::string_view prefix = "torch.";
    if (name.starts_with(prefix))
        name.remove_prefix(prefix.size());
    for (std::size_t i = 0; i < allTraits.size() && !name.empty(); ++i) {
        const Traits &traits = allTraits[i];
        if (name == traits.name || name == traits.shortNames[0] || name == traits.shortNames[1])
            return static_cast<DType>(i);
    }
    return std::nullopt;
}

DType parseDType(std::string_view name)
{
    if (const std::optional<DType> dtype = findDType(name))
        return *dtype;
    throw Error(
        fmt::format("unknown dtype '{}'; the nearest is '{}'", name, nearestName(name, dtypeNames())));
}

std::vector<std::string> dtypeNames()
{
    std::vector<std::string> names;
    names.reserve(allTraits.size());
    for (const Traits &traits : allTraits)
        names.emplace_back(traits.name);
    return names;
}

int bitsOf(DType dtype)
{
    return traitsOf(dtype).bits;
}

std::int64_t elementBytes(DType dtype)
{
    if (!hasWholeBytes(dtype))
        throw Error(fmt::format("{} tensors can only be copied whole", dtypeName(dtype)));
    return bitsOf(dtype) / 8;
}

std::int64_t bytesOf(DType dtype, std::int64_t count)
{
    return checkedAdd(checkedMultiply(count, bitsOf(dtype)), 7) / 8;
}

bool isFloating(DType dtype)
{
    return traitsOf(dtype).family == Family::Floating;
}

bool isFloat8(DType dtype)
{
    return isFloating(dtype) && bitsOf(dtype) == 8;
}

bool isInteger(DType dtype)
{
    return traitsOf(dtype).family == Family::Integer;
}

bool isComplex(DType dtype)
{
    return traitsOf(dtype).family == Family::Complex;
}

bool isReal(DType dtype)
{
    return dtype == DType::Bool || isInteger(dtype) || isFloating(dtype);
}

bool hasWholeBytes(DType dtype)
{
    return bitsOf(dtype) >= 8;
}

} // namespace tensorgraft
