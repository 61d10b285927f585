#include "core/base/text.h"
#include "core/formats/flax/serialization.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <array>

namespace tensorgraft::flax {

void OpaqueArray::readElements(std::int64_t /*first*/, std::int64_t /*count*/, std::byte * /*out*/,
                               const Context & /*context*/) const
{
    throw Error(fmt::format("values of the type '{}' cannot be read as numbers", printable(m_dtypeName)));
}

bool numpyHas(DType dtype)
{
    return isReal(dtype) || dtype == DType::Complex64 || dtype == DType::Complex128;
}

std::optional<DType> dtypeOfNumpyName(std::string_view name)
{
    const std::optional<DType> dtype = findDType(name);
    return dtype && numpyHas(*dtype) && dtypeName(*dtype) == name ? dtype : std::nullopt;
}

Value scalarValue(const Tensor &tensor)
{
    const DType dtype = tensor.dtype();
    const Buffer element = tensor.read(0, 1);
    std::array<double, 2> parts{};
    auto *const partBytes = reinterpret_cast<std::byte *>(parts.data());
    if (isComplex(dtype)) {
        const DType part = dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
        castElements(element.data(), part, partBytes, DType::Float64, 2);
        return fmt::format("({}{:+}j)", parts[0], parts[1]);
    }
    if (isFloating(dtype)) {
        castElements(element.data(), dtype, partBytes, DType::Float64, 1);
        return parts[0];
    }
    if (dtype == DType::UInt64 && element.as<std::int64_t>()[0] < 0)
        return std::to_string(element.as<std::uint64_t>()[0]);
    if (dtype == DType::Bool)
        return element.as<std::uint8_t>()[0] != 0;
    std::int64_t integer = 0;
    castElements(element.data(), dtype, reinterpret_cast<std::byte *>(&integer), DType::Int64, 1);
    return integer;
}

} // namespace tensorgraft::flax
