#pragma once

#include <array>
#include <cstdint>

namespace tensorgraft::gguf {

/// Each point is the numbers of its levels, lowest bits first: eight of two bits, or for IQ3 four of four.
template <std::size_t Points>
using Grid = std::array<std::uint16_t, Points>;

extern const Grid<2048> iq1Grid;
extern const Grid<256> iq2xxsGrid;
extern const Grid<512> iq2xsGrid;
extern const Grid<1024> iq2sGrid;
extern const Grid<256> iq3xxsGrid;
extern const Grid<512> iq3sGrid;

} // namespace tensorgraft::gguf
