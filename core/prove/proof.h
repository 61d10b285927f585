#pragma once

#include "core/prove/repair/search.h"

namespace tensorgraft::proving {

/// A value of the student from which only layers without a source go on, and the teacher's values that have
/// its elements. It stands in for an output.
struct Anchor {
    ValueId own;
    std::vector<ValueId> teachers;
};

/// Where the search has ended for want of sources.
std::vector<Anchor> anchorsOf(const Alignment &alignment);

/// What is to be proved.
struct Claim {
    Replacements teachersWeights;
    Change studentsWeights;
    Change teachersCode;
    std::vector<Anchor> anchors;
};

struct Proof {
    /// Why the models disagree; empty when they agree on every input.
    std::string failure;
    std::int64_t inputs = 0;
    /// The student's weights that had a part in what agreed.
    std::set<std::string> reached;
    /// The teacher's weights that lead to an output which agreed, and those of them that had a part in it.
    std::set<std::string> teachersInUse;
    std::set<std::string> teachersReached;

    /// The names of outputs.
    std::vector<std::pair<std::string, std::string>> paired;
    std::vector<std::string> onlyTeacher;
    std::vector<std::string> onlyStudent;
    /// Relative, and the worst of those pairs: with the teacher's code where it differs, and with the
    /// student's.
    double error = 0;
    double errorOfOwnCode = 0;

    bool holds() const { return failure.empty(); }
};

/// Runs both models on inputs that the search has not seen, and on more while experts are idle.
Proof check(const Models &models, const Claim &claim, Deadline deadline);

} // namespace tensorgraft::proving
