#include "core/tensor/cast.h"

#include "core/tensor/halve_floats.h"
#include "core/tensor/small_float.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <limits>
#include <utility>

namespace tensorgraft {
namespace {

/// Any byte but zero is true; loading a `bool` that is neither 0 nor 1 would be undefined.
struct Boolean {
    std::uint8_t bits;

    float toFloat() const { return bits != 0 ? 1 : 0; }
};

template <typename Visit>
auto withElementType(DType dtype, Visit visit)
{
    switch (dtype) {
    case DType::Bool: return visit(Boolean{});
    case DType::UInt8: return visit(std::uint8_t{});
    case DType::Int8: return visit(std::int8_t{});
    case DType::UInt16: return visit(std::uint16_t{});
    case DType::Int16: return visit(std::int16_t{});
    case DType::UInt32: return visit(std::uint32_t{});
    case DType::Int32: return visit(std::int32_t{});
    case DType::UInt64: return visit(std::uint64_t{});
    case DType::Int64: return visit(std::int64_t{});
    case DType::Float16: return visit(Float16{});
    case DType::BFloat16: return visit(BFloat16{});
    case DType::Float32: return visit(float{});
    case DType::Float64: return visit(double{});
    case DType::Float8E4M3FN: return visit(Float8E4M3FN{});
    case DType::Float8E5M2: return visit(Float8E5M2{});
    case DType::Float8E4M3FNUZ: return visit(Float8E4M3FNUZ{});
    case DType::Float8E5M2FNUZ: return visit(Float8E5M2FNUZ{});
    case DType::Float8E8M0FNU: return visit(Float8E8M0FNU{});
    default: throw Error(fmt::format("{} elements cannot be read as real numbers", dtypeName(dtype)));
    }
}

/// The type that holds every value of `Element`. Going through these few keeps the number of loops small.
template <typename Element>
using Wide = std::conditional_t<
    std::is_class_v<Element>, float,
    std::conditional_t<std::is_integral_v<Element> && sizeof(Element) < 8, std::int64_t, Element>>;

/// An inexact result gets an odd last bit, so that rounding it further gives what one rounding would.
float roundedToOdd(double value)
{
    const auto nearest = static_cast<float>(value);
    const std::uint32_t towardZero =
        std::bit_cast<std::uint32_t>(nearest) - (std::abs(nearest) > std::abs(value));
    return std::bit_cast<float>(towardZero | (nearest != value));
}

template <typename Out, typename In>
Out narrow(In value, unsigned &misfit)
{
    if constexpr (std::is_same_v<Out, Boolean>) {
        misfit |= !std::isfinite(value);
        return {value != 0};
    } else if constexpr (std::is_integral_v<Out> && std::is_integral_v<In>) {
        misfit |= !std::in_range<Out>(value);
        return static_cast<Out>(value);
    } else if constexpr (std::is_integral_v<Out>) {
        using Limits = std::numeric_limits<Out>;
        const double whole = std::trunc(value);
        if (whole >= static_cast<double>(Limits::min()) && whole < static_cast<double>(Limits::max()) + 1)
            return static_cast<Out>(whole);
        misfit = 1;
        return value > 0 ? Limits::max() : value < 0 ? Limits::min() : 0;
    } else if constexpr (std::is_same_v<Out, double>) {
        return static_cast<double>(value);
    } else {
        // As in torch, an integer is rounded to float32 first, but a float64 is rounded only once.
        auto single = static_cast<float>(value);
        if constexpr (std::is_same_v<In, double> && !std::is_same_v<Out, float>)
            single = roundedToOdd(value);
        else if constexpr (std::is_same_v<In, double>)
            misfit |= std::isinf(single) && !std::isinf(value);
        if constexpr (std::is_same_v<Out, float>) {
            return single;
        } else {
            misfit |= misfitsIn<Out>(single);
            return Out::from(single);
        }
    }
}

template <typename In>
bool narrowAll(const In *in, std::byte *out, DType to, std::int64_t count)
{
    if constexpr (std::is_same_v<In, float>) {
        if (to == DType::BFloat16 || to == DType::Float16)
            return halveFloats(in, out, to, count);
    }
    return withElementType(to, [=]<typename Out>(Out) {
        Out *__restrict elements = reinterpret_cast<Out *>(out);
        unsigned misfit = 0;
        for (std::int64_t i = 0; i < count; ++i)
            elements[i] = narrow<Out>(in[i], misfit);
        return misfit != 0;
    });
}

} // namespace

DType componentType(DType dtype)
{
    return dtype == DType::Complex32    ? DType::Float16
           : dtype == DType::Complex64  ? DType::Float32
           : dtype == DType::Complex128 ? DType::Float64
                                        : dtype;
}

bool castElements(const std::byte *in, DType from, std::byte *out, DType to, std::int64_t count)
{
    return withElementType(from, [=]<typename In>(In) {
        const auto *elements = reinterpret_cast<const In *>(in);
        if constexpr (std::is_same_v<In, Wide<In>>) {
            return narrowAll(elements, out, to, count);
        } else {
            std::array<Wide<In>, 2048> wide;
            bool misfit = false;
            for (std::int64_t done = 0; done < count; done += std::ssize(wide)) {
                const std::int64_t length = std::min(std::ssize(wide), count - done);
                for (std::int64_t i = 0; i < length; ++i) {
                    if constexpr (std::is_class_v<In>)
                        wide[i] = elements[done + i].toFloat();
                    else
                        wide[i] = +elements[done + i];
                }
                misfit |= narrowAll(wide.data(), out + bytesOf(to, done), to, length);
            }
            return misfit;
        }
    });
}

} // namespace tensorgraft
