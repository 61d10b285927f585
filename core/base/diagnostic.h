#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace tensorgraft {

/// Something to tell the user about a conversion. Only a problem stops it.
struct Diagnostic {
    enum class Severity { Problem, Warning, Note };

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
};

using Diagnostics = std::vector<Diagnostic>;

inline bool hasProblems(const Diagnostics &diagnostics)
{
    return std::any_of(diagnostics.begin(), diagnostics.end(),
                       [](const Diagnostic &d) { return d.severity == Diagnostic::Severity::Problem; });
}

} // namespace tensorgraft
