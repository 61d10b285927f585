#include "core/jobs/task.h"

#include "core/engine/file_set.h"
#include "core/engine/shared_output.h"
#include "core/formats/format.h"
#include "core/io/paths.h"
#include "core/jobs/job_identity.h"
#include "core/jobs/save.h"
#include "core/jobs/writing.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {
namespace {

void requireShareable(const Conversion &conversion)
{
    if (conversion.isFolder())
        return;
    const std::string_view format = conversion.format->name;
    const std::string output = !conversion.fileSet           ? fmt::format("one {} file", format)
                               : conversion.fileSet->pattern ? "the ranks of <r>"
                                                             : fmt::format("--format {}", format);
    throw FileError(
        conversion.request.path,
        fmt::format("tasks share the shards of a model's folder, OUT/, and cannot share {}; leave "
                    "out --part",
                    output));
}

/// The first task's job, so that the others do not find the file in their way.
bool savesRecipe(const ConvertRequest &request, const Part &part)
{
    const std::string &path = request.recipeOutput;
    const std::string &text = request.planned->request.recipe.text;
    if (path.empty() || part.task != 1)
        return false;
    const std::optional<FileStamp> there = isFileAt(path) ? FileStamp::of(path) : std::nullopt;
    return !there || there->size != std::ssize(text) || readSmallFile(path, there->size) != text;
}

class Task {
public:
    Task(const ConvertRequest &request, const InputFiles &inputs, Log &log, ConvertResult &result,
         TaskReport &report, const std::vector<FileStamp> &opened)
        : m_request(request), m_inputs(inputs), m_log(log), m_result(result), m_report(report),
          m_task(report.part.task),
          m_output(result.conversion, report.part,
                   identityOf(request, result.conversion, report.part.tasks, opened, log.context()), opened)
    {
        m_report.files = m_output.paths(m_task);
        m_report.bytes = m_output.bytesOf(m_task);
    }

    /// Returns the problems with which other tasks have stopped.
    Diagnostics run(const Checkpoint *original)
    {
        if (!m_request.dryRun)
            m_output.recover();
        try {
            if (!m_output.isPublished())
                work(original);
        } catch (const Error &) {
            // Another task may publish at any moment, and takes the files away from under this one.
            if (m_isPublishing || (!isLeftToAnother(m_output.folder().look()) && !m_output.isPublished()))
                throw;
        }
        conclude();
        return std::move(m_othersProblems);
    }

private:
    void work(const Checkpoint *original)
    {
        const ShareFolder::State state = m_output.folder().look();
        // The output may be half updated, which would alarm the guard.
        if (isLeftToAnother(state))
            return;
        m_result.replaces = checkWriting(m_result.conversion, m_inputs, original, m_log);
        m_output.folder().requireNoOtherJob();
        if (m_log.hasProblems() || isStoppedByOthers(state) || m_request.dryRun)
            return;
        if (!m_output.hasShare(m_task) && !writeShare())
            return;

        // Of tasks that finish at once, the one whose mark came last sees all.
        const std::set<std::int64_t> done = m_output.folder().look().done;
        if (!done.contains(m_task))
            throw FileError(m_output.folder().path().string(), "this task's share has gone from it");
        if (std::ssize(done) == m_report.part.tasks)
            publish();
    }

    bool isLeftToAnother(const ShareFolder::State &state) const
    {
        return state.publisher != 0 && state.publisher != m_task;
    }

    /// A task that met a problem itself tries again, since a read may have failed by chance.
    bool isStoppedByOthers(const ShareFolder::State &state)
    {
        if (state.stopped.empty() || state.stopped.contains(m_task))
            return false;
        const std::int64_t other = *state.stopped.begin();
        m_othersProblems = m_output.problemsOf(other);
        for (Diagnostic &problem : m_othersProblems)
            problem.message.insert(0, fmt::format("task {} has stopped: ", other));
        return true;
    }

    bool writeShare()
    {
        m_report.isWritten =
            m_log.attempt([&] { m_output.writeShare(m_log.context(), [&] { m_log.stopAtProblem(); }); });
        if (!m_report.isWritten) {
            Diagnostics problems = m_log.diagnostics();
            std::erase_if(problems, [](const Diagnostic &one) { return !one.isProblem(); });
            m_output.stop(problems);
        }
        return m_report.isWritten;
    }

    void publish()
    {
        m_report.hasPublished = m_output.publish([&] {
            // The shares may have waited long enough for the output's place to change.
            guardConversion(m_result.conversion, m_inputs);
            m_log.context().throwIfStopped();
            m_isPublishing = m_output.folder().look().publisher == m_task;
        });
    }

    void conclude()
    {
        // Before the receipt is asked for, since the job is cleared away once that is valid.
        const ShareFolder::State state = m_output.folder().look();
        m_report.isComplete = m_report.hasPublished || m_output.isPublished();
        if (m_report.hasPublished) {
            for (const std::string &path : m_output.paths())
                m_result.files.push_back(m_result.conversion.request.path + path);
        }
        if (m_report.isComplete) {
            if (!m_request.dryRun && !isLeftToAnother(state))
                m_output.clear();
            return;
        }
        m_report.folder = m_output.folder().path();
        for (std::int64_t task = 1; task <= m_report.part.tasks; ++task) {
            if (!state.done.contains(task) || task == state.publisher)
                m_report.awaited.push_back(task);
        }
    }

    const ConvertRequest &m_request;
    const InputFiles &m_inputs;
    Log &m_log;
    ConvertResult &m_result;
    TaskReport &m_report;
    std::int64_t m_task;
    SharedOutput m_output;
    Diagnostics m_othersProblems;
    /// No other task may, so a failure is this one's own.
    bool m_isPublishing = false;
};

} // namespace

Value jsonOf(const TaskReport &report)
{
    return Value::Map{{"task", report.part.task},
                      {"tasks", report.part.tasks},
                      {"files", Value::listOf(report.files)},
                      {"bytes", report.bytes},
                      {"written", report.isWritten},
                      {"awaited", Value::listOf(report.awaited)},
                      {"folder", textOrNull(report.folder)},
                      {"published", report.hasPublished},
                      {"complete", report.isComplete}};
}

void runTask(const ConvertRequest &request, const InputFiles &inputs, const Checkpoint *original, Log &log,
             ConvertResult &result)
{
    const auto report = std::make_shared<TaskReport>(TaskReport{parsePart(request.output.part)});
    result.task = report;
    requireShareable(result.conversion);
    const bool isSaving = savesRecipe(request, report->part);
    if (isSaving)
        guardFile(request.recipeOutput, request.output.force, inputs);
    if (!request.recipeOutput.empty())
        checkApart(request.recipeOutput, request.output.path);

    log.add(std::exchange(result.conversion.diagnostics, {}));
    // A plan with problems may lack tensors, and so says nothing about shares.
    if (log.hasProblems())
        checkWriting(result.conversion, inputs, original, log);
    else
        result.diagnostics =
            Task(request, inputs, log, result, *report, filesReadFor(result.conversion.inputs)).run(original);
    if (isSaving && !request.dryRun)
        saveFile(request.recipeOutput, request.planned->request.recipe.text, request.output.force, inputs);
    std::ranges::move(log.diagnostics(), std::back_inserter(result.diagnostics));
}

} // namespace tensorgraft::jobs
