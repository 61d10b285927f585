#pragma once

#include "core/base/context.h"

#include <map>
#include <mutex>

namespace tensorgraft {

struct PlanRequest;

namespace jobs {

/// Decides which problems stop a job. Nothing else does.
class Policy {
public:
    /// What the request and its recipe allow. Throws Error for a kind that cannot be allowed.
    explicit Policy(const PlanRequest &request);
    explicit Policy(const std::vector<std::string> &allowed = {});

    void allow(const std::vector<std::string> &kinds);
    /// For a job that answers by comparing: a recipe that might be wrong is what it is there to judge.
    /// A fault of an input still stops it.
    void trustComparison();

    /// An allowed problem becomes a warning. The message says that it was allowed, or that it could be.
    Diagnostic judged(Diagnostic diagnostic) const;

private:
    /// What to add to the message, by kind.
    std::map<std::string, std::string, std::less<>> m_allowed;
};

/// The one channel for a job's diagnostics: those found in advance, and those that reading reveals.
class Log {
public:
    enum class OnProblem {
        /// Work that reads through context() is cancelled, since nothing will be written.
        Stop,
        Continue,
    };

    Log(Policy policy, Context outer, OnProblem onProblem = OnProblem::Stop);
    Log(const Log &) = delete;
    Log &operator=(const Log &) = delete;

    const Context &context() const { return m_context; }
    const Policy &policy() const { return m_policy; }
    void add(const Diagnostics &diagnostics);
    bool hasProblems() const;
    /// Throws Cancelled if there is a problem, as context() does.
    void stopAtProblem() const;
    /// Runs `work` unless there is a problem. Returns whether there still is none.
    bool attempt(const std::function<void()> &work) const;
    /// Judged, and problems first.
    Diagnostics diagnostics() const;

private:
    Policy m_policy;
    Context m_context;
    mutable std::mutex m_mutex;
    Diagnostics m_added;
    /// By message, since each block of a tensor may tell the same, and threads tell in any order.
    std::map<std::string, Diagnostic> m_told;
    bool m_hasProblems = false;
};

} // namespace jobs
} // namespace tensorgraft
