#include "core/stats/element_text.h"

#include "core/base/text.h"
#include "core/stats/chunk_reader.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cmath>

namespace tensorgraft {
namespace {

/// Empty when the value does not fit.
std::optional<double> roundedTo(DType dtype, double value)
{
    alignas(double) std::array<std::byte, sizeof(double)> stored{};
    auto *bytes = reinterpret_cast<std::byte *>(&value);
    if (castElements(bytes, DType::Float64, stored.data(), dtype, 1))
        return std::nullopt;
    castElements(stored.data(), dtype, bytes, DType::Float64, 1);
    return value;
}

std::optional<double> parseReal(std::string_view text)
{
    double value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

std::string floatingText(double value, DType dtype)
{
    if (std::isnan(value))
        return "NaN";
    if (std::isinf(value))
        return value > 0 ? "Inf" : "-Inf";
    if (dtype == DType::Float32)
        return fmt::format("{}", static_cast<float>(value));
    for (int digits = 1; dtype != DType::Float64 && digits < 9; ++digits) {
        const double shortened = *parseReal(fmt::format("{:.{}g}", value, digits));
        if (roundedTo(dtype, shortened) == value)
            return fmt::format("{}", shortened);
    }
    return fmt::format("{}", value);
}

} // namespace

std::vector<std::string> elementTexts(const TensorPtr &tensor, const Context &context)
{
    std::vector<std::string> texts;
    for (ChunkReader chunk(*tensor, context); chunk.next();) {
        for (const long double value : chunk.longDoubles()) {
            texts.push_back(isFloating(chunk.dtype())
                                ? floatingText(static_cast<double>(value), chunk.dtype())
                            : value < 0 ? std::to_string(static_cast<std::int64_t>(value))
                                        : std::to_string(static_cast<std::uint64_t>(value)));
        }
    }
    return texts;
}

Value parseElement(std::string_view text, DType dtype)
{
    text = trimmed(text);
    const auto real = parseReal(text);
    if (!real)
        throw Error(fmt::format("'{}' is not a number", text));
    if (isFloating(dtype)) {
        const auto held = roundedTo(dtype, *real);
        if (held && std::isinf(*held) == std::isinf(*real))
            return *real;
    } else if (const auto integer = parseInteger(text)) {
        if (dtype == DType::Int64 || roundedTo(dtype, *real) == *real)
            return *integer;
    }
    throw Error(fmt::format("{} cannot hold {}", dtypeName(dtype), text));
}

} // namespace tensorgraft
