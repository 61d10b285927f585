#pragma once

#include "core/base/diagnostic.h"
#include "core/base/value.h"

namespace tensorgraft {

/// "problem", "warning" or "note".
std::string severityName(Diagnostic::Severity severity);

/// "2 problems".
std::string countProblems(const Diagnostics &diagnostics);

/// Adds the lists `problems`, `warnings` and `notes` to a report.
void addDiagnostics(Value &report, const Diagnostics &diagnostics);

} // namespace tensorgraft
