#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace tensorgraft {

/// Something to tell the user about a job.
struct Diagnostic {
    enum class Severity {
        /// The output could be wrong or lack weights, so it is not written. See problem_kinds.h.
        Problem,
        /// Something odd in an output that is right. An ordinary run has none.
        Warning,
        Note,
    };

    Severity severity = Severity::Problem;
    /// A stable word for scripts, such as `shape` or `unfilled`; listed in docs/command-line.md.
    std::string kind;
    /// A whole sentence that names its keys itself.
    std::string message;
    /// The output key that it is about, relative to the root, if there is one.
    std::string key;
    /// The source key that it is about, likewise.
    std::string sourceKey;
    /// The index of the rule and its line in the recipe, or -1 and 0.
    int rule = -1;
    int line = 0;

    bool isProblem() const { return severity == Severity::Problem; }
};

using Diagnostics = std::vector<Diagnostic>;

inline std::ptrdiff_t countWith(Diagnostic::Severity severity, const Diagnostics &diagnostics)
{
    return std::ranges::count(diagnostics, severity, &Diagnostic::severity);
}

inline bool hasProblems(const Diagnostics &diagnostics)
{
    return countWith(Diagnostic::Severity::Problem, diagnostics) > 0;
}

} // namespace tensorgraft
