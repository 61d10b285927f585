#pragma once

#include "core/base/context.h"

#include <vector>

// Chooses among offers that compete for items, all at once.
namespace tensorgraft::matching {

/// An offer to use some items together. Each item can be used once, or left alone for nothing.
struct Offer {
    std::vector<int> items;
    /// For each pair of items; a logarithm of odds.
    double score = 0;
};

/// Each offer's share of its items, from 0 to 1, in the assignment that has the best total score plus
/// entropy (Sinkhorn scaling). An offer that has a rival as good gets half.
std::vector<double> sinkhornShares(const std::vector<Offer> &offers, std::size_t itemCount,
                                   const Context &context);

/// The offers that win their items, by falling share.
std::vector<std::size_t> winners(const std::vector<Offer> &offers, const std::vector<double> &shares,
                                 std::size_t itemCount);

} // namespace tensorgraft::matching
