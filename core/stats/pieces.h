#pragma once

#include "core/base/context.h"
#include "core/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <span>
#include <vector>

namespace tensorgraft {

/// The elements of one tensor, or of two that are read together.
struct Workload {
    std::int64_t count = 0;
    /// What reading them adds to the progress.
    std::int64_t bytes = 0;
};

/// Measures many tensors on all cores, whether they are few and large or many and small.
/// `measure(item, first, count)` gives a Partial for one piece. When an item's pieces are all measured, they
/// are joined in order with `+=`, so that sums do not depend on timing, and that worker calls `finish(item,
/// total)`.
template <typename Partial, typename Measure, typename Finish>
void measureInPieces(const std::vector<Workload> &items, const Context &context, Measure measure,
                     Finish finish)
{
    constexpr std::int64_t pieceLength = std::int64_t{1} << 22;
    std::vector<std::size_t> firstPiece = {0};
    std::vector<std::atomic<std::int64_t>> piecesLeft(items.size());
    // Only an item of several pieces has any to keep.
    std::vector<std::vector<Partial>> partials(items.size());
    std::int64_t totalBytes = 0;
    for (std::size_t item = 0; item < items.size(); ++item) {
        piecesLeft[item] = std::max<std::int64_t>(items[item].count - 1, 0) / pieceLength + 1;
        firstPiece.push_back(firstPiece.back() + piecesLeft[item]);
        if (piecesLeft[item] > 1)
            partials[item].resize(piecesLeft[item]);
        totalBytes += items[item].bytes;
    }

    std::atomic<std::int64_t> doneBytes = 0;
    parallelFor(firstPiece.back(), [&](std::size_t piece, std::size_t /*worker*/) {
        context.throwIfStopped();
        const std::size_t item = std::ranges::upper_bound(firstPiece, piece) - firstPiece.begin() - 1;
        const auto pieces = static_cast<std::int64_t>(firstPiece[item + 1] - firstPiece[item]);
        const std::int64_t first = static_cast<std::int64_t>(piece - firstPiece[item]) * pieceLength;
        Partial only;
        const std::span<Partial> own = pieces == 1 ? std::span(&only, 1) : std::span(partials[item]);
        own[piece - firstPiece[item]] =
            measure(item, first, std::min(pieceLength, items[item].count - first));

        std::int64_t bytes = items[item].bytes / pieces;
        if (--piecesLeft[item] == 0) {
            Partial total = std::move(own.front());
            for (const Partial &later : own.subspan(1))
                total += later;
            finish(item, std::move(total));
            bytes += items[item].bytes % pieces;
        }
        if (bytes > 0)
            context.progress(doneBytes += bytes, totalBytes);
    });
}

} // namespace tensorgraft
