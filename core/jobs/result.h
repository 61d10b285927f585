#pragma once

#include "core/base/diagnostic.h"

// Each command is a typed request, a function `run`, and a result with `ok()`, which is exit status 0, and
// `json()`. What ends in status 2 is thrown as Error. The front ends only fill in requests and show results.

namespace tensorgraft::jobs {

struct Result {
    /// All that there is to say, from opening to writing. Problems come first.
    Diagnostics diagnostics;
    /// The file that their lines refer to.
    std::string recipePath;

    bool ok() const { return !hasProblems(diagnostics); }
};

} // namespace tensorgraft::jobs
