#pragma once

#include <cstdint>

namespace tensorgraft {

/// Stores `Bits` bits, from bit `Shift` up, of each of `Count` levels. They fill the lowest bits of `Span`
/// bytes, then the next bits of the same bytes, and so on; then the next `Span` bytes. Returns the end.
template <int Count, int Bits, int Span, int Shift = 0>
[[gnu::always_inline]] inline std::uint8_t *putFields(const std::uint8_t *__restrict levels,
                                                      std::uint8_t *__restrict out)
{
    constexpr int perByte = 8 / Bits;
    for (int first = 0; first < Count; first += Span * perByte, out += Span) {
        for (int i = 0; i < Span; ++i) {
            std::uint8_t byte = 0;
            for (int field = 0; field < perByte; ++field)
                byte |= (levels[first + field * Span + i] >> Shift & ((1 << Bits) - 1)) << field * Bits;
            out[i] = byte;
        }
    }
    return out;
}

/// Little-endian. Returns the end.
template <typename Word>
[[gnu::always_inline]] inline std::uint8_t *putWord(Word word, std::uint8_t *out)
{
    for (unsigned i = 0; i < sizeof(Word); ++i)
        *out++ = static_cast<std::uint8_t>(word >> 8 * i);
    return out;
}

} // namespace tensorgraft
