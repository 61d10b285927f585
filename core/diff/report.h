#pragma once

#include "core/diff/diff.h"

// A diff for scripts and spreadsheets. The fields are listed in docs/diff.md.
namespace tensorgraft {

/// The ops as a recipe's `ops` lists them.
std::vector<std::string> opTexts(const std::vector<OpStep> &ops);

/// The explanation, or else what the numbers do not say: "[8, 4] against [8, 5]". May be empty.
std::string remarkOn(const TensorPair &pair, const TensorDiff &diff);

/// By layer, or by first segment outside the layers, in the order of the pairs.
std::vector<std::pair<std::string, DiffSummary>> groupSummaries(const TensorPairs &pairs,
                                                                const std::vector<TensorDiff> &diffs);

Value reportOf(const TensorPair &pair, const TensorDiff &diff);
Value reportOf(const DiffSummary &summary);
Value reportOf(const ValueChange &change);

std::string csvHeader();
/// With its line end. Text that a spreadsheet would take for a formula, a number or a date gets a leading
/// `'`.
std::string csvRow(const TensorPair &pair, const TensorDiff &diff);

} // namespace tensorgraft
