#pragma once

#include "core/tensor/shape.h"

#include <optional>
#include <string>

namespace tensorgraft::matching {

/// The sides of two square grids of tokens, and how many other tokens each table has.
struct Grids {
    std::int64_t from = 0;
    std::int64_t to = 0;
    std::int64_t extra = 0;

    std::string describe() const;
};

/// For two tables of one width, each of a square grid and the same few other tokens.
std::optional<Grids> gridsOf(const Shape &from, const Shape &to);

} // namespace tensorgraft::matching
