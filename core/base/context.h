#pragma once

#include "core/base/diagnostic.h"
#include "core/base/error.h"

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>

namespace tensorgraft {

/// What a running job hands down to everything that reads tensor data.
/// The callbacks may be called from any thread.
struct Context {
    std::stop_token stop;
    /// Where LibTorch computes: auto, cpu, cuda or cuda:N.
    std::string device = "auto";
    /// For what only the values reveal, such as a cast that overflows. The job decides whether a problem
    /// stops the work, so whoever reports one carries on.
    std::function<void(const Diagnostic &)> onDiagnostic;
    std::function<void(std::int64_t done, std::int64_t total)> onProgress;

    void throwIfStopped() const
    {
        if (stop.stop_requested())
            throw Cancelled();
    }
    void tell(const Diagnostic &diagnostic) const
    {
        if (onDiagnostic)
            onDiagnostic(diagnostic);
    }
    void problem(std::string kind, std::string message) const
    {
        tell({Diagnostic::Severity::Problem, std::move(kind), std::move(message)});
    }
    void warn(std::string kind, std::string message) const
    {
        tell({Diagnostic::Severity::Warning, std::move(kind), std::move(message)});
    }
    void progress(std::int64_t done, std::int64_t total) const
    {
        if (onProgress)
            onProgress(done, total);
    }
};

} // namespace tensorgraft
