#pragma once

#include "core/prove/repair/code_differences.h"
#include "core/prove/repair/guesses.h"

#include <chrono>

namespace tensorgraft::proving {

using Deadline = std::chrono::steady_clock::time_point;

Deadline deadlineAfter(std::chrono::duration<double> limit);

struct SearchOptions {
    Deadline deadline = Deadline::max();
    /// A factor can be folded into weights or blamed on the code. A repair wants the one, a diagnosis the
    /// other.
    bool blamesCodeFirst = false;
};

struct SearchResult {
    enum class End {
        /// Every weight is chosen, and the outputs agree.
        Complete,
        /// All that ran is settled, and the teacher has nothing for the layers that remain, such as a new
        /// head.
        NoSource,
        Stuck,
        OutOfTime,
    };

    End end = End::Stuck;
    CodeDifferences code;
    /// Where it stopped, unless it is complete: the first nodes that are not settled, or -1.
    NodeId student = -1;
    NodeId teacher = -1;
    /// The student's layers around that place, the likeliest first.
    std::vector<const Layer *> suspects;
    /// Weights that could change places, and the outputs with them.
    std::set<std::string> interchangeable;
    std::int64_t trials = 0;

    Change teachersCode() const;
};

/// Chooses the student's weights layer by layer, keeping what gains a partner. It reads no name but to tell
/// like layers. Progress counts layers.
SearchResult search(Alignment &alignment, const Guesses &guesses, const SearchOptions &options);

} // namespace tensorgraft::proving
