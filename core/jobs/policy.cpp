#include "core/jobs/policy.h"

#include "core/base/problem_kinds.h"
#include "core/plan/plan.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {

Policy::Policy(const std::vector<std::string> &allowed)
{
    allow(allowed);
}

Policy::Policy(const PlanRequest &request) : Policy(request.allow)
{
    for (const std::string &kind : request.recipe.allow)
        m_allowed.emplace(kind, fmt::format(" (the recipe allows {})", kind));
}

void Policy::allow(const std::vector<std::string> &kinds)
{
    for (const std::string &kind : kinds) {
        requireAllowable(kind);
        m_allowed.emplace(kind, fmt::format(" (allowed by --allow {})", kind));
    }
}

void Policy::trustComparison()
{
    for (const char *kind : {"ambiguous", "applied_twice", "doubt", "empty", "incomplete", "no_match",
                             "outside_root", "preset", "root", "untied", "unused", "values"})
        m_allowed.emplace(kind, "");
}

Diagnostic Policy::judged(Diagnostic diagnostic) const
{
    if (!diagnostic.isProblem() || !isAllowable(diagnostic.kind))
        return diagnostic;
    if (const auto allowed = m_allowed.find(diagnostic.kind); allowed != m_allowed.end()) {
        diagnostic.severity = Diagnostic::Severity::Warning;
        diagnostic.message += allowed->second;
    } else {
        diagnostic.message += fmt::format(" (--allow {} accepts this)", diagnostic.kind);
    }
    return diagnostic;
}

Log::Log(Policy policy, Context outer, OnProblem onProblem)
    : m_policy(std::move(policy)), m_context(std::move(outer))
{
    m_context.onDiagnostic = [this, onProblem](const Diagnostic &told) {
        const Diagnostic judged = m_policy.judged(told);
        const std::scoped_lock lock(m_mutex);
        m_told.emplace(judged.message, judged);
        m_hasProblems = m_hasProblems || judged.isProblem();
        if (judged.isProblem() && onProblem == OnProblem::Stop)
            throw Cancelled();
    };
}

void Log::add(const Diagnostics &diagnostics)
{
    const std::scoped_lock lock(m_mutex);
    for (const Diagnostic &diagnostic : diagnostics) {
        if (m_added.emplace_back(m_policy.judged(diagnostic)).isProblem())
            m_hasProblems = true;
    }
}

bool Log::hasProblems() const
{
    const std::scoped_lock lock(m_mutex);
    return m_hasProblems;
}

void Log::stopAtProblem() const
{
    if (hasProblems())
        throw Cancelled();
}

bool Log::attempt(const std::function<void()> &work) const
{
    try {
        if (!hasProblems())
            work();
    } catch (const Cancelled &) {
        if (m_context.stop.stop_requested() || !hasProblems())
            throw;
    }
    return !hasProblems();
}

Diagnostics Log::diagnostics() const
{
    const std::scoped_lock lock(m_mutex);
    Diagnostics all = m_added;
    for (const auto &[message, diagnostic] : m_told)
        all.push_back(diagnostic);
    std::ranges::stable_sort(all, {}, &Diagnostic::severity);
    return all;
}

} // namespace tensorgraft::jobs
