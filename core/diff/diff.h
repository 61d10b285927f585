#pragma once

#include "core/diff/difference.h"
#include "core/diff/explain.h"
#include "core/diff/mend.h"
#include "core/diff/pairing.h"

#include <array>

namespace tensorgraft {

/// From the best news to the worst.
enum class DiffStatus {
    /// The same dtype, shape and bits.
    Identical,
    Close,
    /// The shapes agree, but a side has no values to compare.
    Unknown,
    Changed,
    OnlyA,
    OnlyB,
    OtherShape,
};
constexpr std::size_t diffStatusCount = 7;

/// As reports spell it: "only_a".
std::string_view statusName(DiffStatus status);

struct TensorDiff {
    DiffStatus status = DiffStatus::Unknown;
    /// Set where both hold numbers in one shape.
    std::optional<Difference> difference;
    std::optional<Explanation> explanation;
    /// For a rename: the indices of the pairs whose A and whose B hold the same values. One is this pair.
    std::size_t renamedFrom = 0;
    std::size_t renamedTo = 0;

    bool agrees() const { return status <= DiffStatus::Close; }
};

/// Called from any thread as each pair is done, and again for one that turns out to be renamed.
using DiffListener = std::function<void(std::size_t pair, const TensorDiff &diff)>;

/// Compares all pairs on all cores, in bounded memory, with progress in bytes. Gives one result for each.
std::vector<TensorDiff> diffTensors(const TensorPairs &pairs, const Tolerance &tolerance,
                                    const Context &context = {}, const DiffListener &listener = {});

/// Empty when nothing that a recipe can say would help.
std::optional<Mend> mendFor(const TensorPairs &pairs, std::size_t pair, const TensorDiff &diff);

/// Many tensors as one.
struct DiffSummary {
    std::array<std::int64_t, diffStatusCount> counts = {};
    /// Over those that have one.
    std::optional<Difference> difference;

    void add(const TensorDiff &diff);
    std::int64_t count(DiffStatus status) const { return counts.at(static_cast<std::size_t>(status)); }
    std::int64_t total() const;
    std::int64_t disagreeing() const
    {
        return total() - count(DiffStatus::Identical) - count(DiffStatus::Close);
    }
    /// "197 identical, 3 changed".
    std::string describe() const;
};

} // namespace tensorgraft
