#pragma once

#include "core/jobs/plan.h"

namespace tensorgraft::jobs {

/// Reads every value of a plan's output.
struct ScanRequest {
    PlanResultPtr planned;
};

/// A tensor whose values no trained model should have.
struct Suspect {
    /// The gravest first. The last two are dead: weights that have not been trained, or were wiped.
    enum class Kind { NaN, Infinity, Zeros, Constant };

    Kind kind = Kind::NaN;
    /// Relative inside the root, and whole outside it.
    std::string key;
    bool isInRoot = true;
    /// "3 of 768 values are NaN".
    std::string description;
};

struct ScanResult : Result {
    /// By kind.
    std::vector<Suspect> suspects;
    std::int64_t scanned = 0;
    /// Floating tensors that have no values to read.
    std::int64_t unread = 0;
};

/// A quantised weight is judged by its decoded values. Derived buffers, such as masks, are suspect only for a
/// NaN, and what lies outside the root is never called dead. Progress counts bytes.
ScanResult run(const ScanRequest &request, const Context &context = {});

} // namespace tensorgraft::jobs
