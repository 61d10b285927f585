#pragma once

#include "core/base/checked.h"

#include <bit>
#include <cstring>
#include <string>

namespace tensorgraft {

static_assert(std::endian::native == std::endian::little);

/// The number at `offset`. Throws Error when it does not lie inside `bytes`.
template <typename Number>
Number numberAt(std::string_view bytes, std::int64_t offset)
{
    if (!fitsWithin(offset, sizeof(Number), std::ssize(bytes)))
        throw Error("a header ends too early, so the file is cut off or damaged");
    Number number{};
    std::memcpy(&number, bytes.data() + offset, sizeof number);
    return number;
}

/// The width is always spelled out: `appendNumber<std::uint16_t>(out, n)`.
template <typename Number>
void appendNumber(std::string &out, std::type_identity_t<Number> number)
{
    out.append(reinterpret_cast<const char *>(&number), sizeof number);
}

} // namespace tensorgraft
