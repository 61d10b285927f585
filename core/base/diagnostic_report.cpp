#include "core/base/diagnostic_report.h"

#include "core/base/text.h"

namespace tensorgraft {

std::string severityName(Diagnostic::Severity severity)
{
    return severity == Diagnostic::Severity::Problem   ? "problem"
           : severity == Diagnostic::Severity::Warning ? "warning"
                                                       : "note";
}

std::string countProblems(const Diagnostics &diagnostics)
{
    return counted(countWith(Diagnostic::Severity::Problem, diagnostics), "problem");
}

void addDiagnostics(Value &report, const Diagnostics &diagnostics)
{
    using enum Diagnostic::Severity;
    for (const Diagnostic::Severity severity : {Problem, Warning, Note}) {
        Value::List entries;
        for (const Diagnostic &diagnostic : diagnostics) {
            if (diagnostic.severity != severity)
                continue;
            Value entry = Value::Map{{"kind", diagnostic.kind}, {"message", diagnostic.message}};
            if (!diagnostic.key.empty())
                entry.set("key", diagnostic.key);
            if (!diagnostic.sourceKey.empty())
                entry.set("source_key", diagnostic.sourceKey);
            if (diagnostic.line > 0)
                entry.set("line", diagnostic.line);
            entries.push_back(std::move(entry));
        }
        report.set(severityName(severity) + 's', std::move(entries));
    }
}

} // namespace tensorgraft
