#include "core/match/assign/sinkhorn.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tensorgraft::matching {

std::vector<double> sinkhornShares(const std::vector<Offer> &offers, std::size_t itemCount,
                                   const Context &context)
{
    std::vector<double> shares;
    std::vector<std::vector<std::size_t>> offersFor(itemCount);
    for (const Offer &offer : offers) {
        context.throwIfStopped();
        for (const int item : offer.items)
            offersFor[item].push_back(shares.size());
        shares.push_back(std::exp(offer.score * static_cast<double>(offer.items.size()) / 2));
    }
    // Starting from each item's best offer treats both models alike, and keeps the numbers near one.
    std::vector<double> idle(itemCount, 1);
    for (std::size_t item = 0; item < itemCount; ++item) {
        for (const std::size_t offer : offersFor[item])
            idle[item] = std::min(idle[item], std::exp(-offers[offer].score / 2));
    }
    for (std::size_t offer = 0; offer < offers.size(); ++offer) {
        for (const int item : offers[offer].items)
            shares[offer] *= idle[item];
    }

    constexpr std::size_t budget = 4'000'000;
    const std::size_t rounds = std::clamp<std::size_t>(budget / (offers.size() + 1), 30, 1000);
    for (std::size_t round = 0; round < rounds; ++round) {
        context.throwIfStopped();
        double worst = 0;
        for (std::size_t item = 0; item < itemCount; ++item) {
            double total = idle[item];
            for (const std::size_t offer : offersFor[item])
                total += shares[offer];
            const double factor = 1 / total;
            idle[item] *= factor;
            for (const std::size_t offer : offersFor[item])
                shares[offer] *= factor;
            worst = std::max(worst, std::abs(total - 1));
        }
        if (worst < 2e-3)
            break;
    }
    return shares;
}

std::vector<std::size_t> winners(const std::vector<Offer> &offers, const std::vector<double> &shares,
                                 std::size_t itemCount)
{
    std::vector<std::size_t> order(offers.size());
    std::iota(order.begin(), order.end(), 0);
    // Rounded, so that equal offers stay in their order.
    std::vector<double> rounded(shares.size());
    std::ranges::transform(shares, rounded.begin(), [](double share) { return std::round(share * 200); });
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t offer) { return rounded[offer]; });
    std::vector<bool> used(itemCount);
    std::vector<std::size_t> chosen;
    for (const std::size_t index : order) {
        const Offer &offer = offers[index];
        if (offer.score <= 0 || std::ranges::any_of(offer.items, [&](int item) { return used[item]; }))
            continue;
        for (const int item : offer.items)
            used[item] = true;
        chosen.push_back(index);
    }
    return chosen;
}

} // namespace tensorgraft::matching
