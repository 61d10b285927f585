#include "core/engine/shared_output.h"

#include "core/engine/staging.h"
#include "core/formats/containers/zip/checked_bytes.h"
#include "core/io/directory.h"
#include "core/io/folder.h"
#include "core/io/paths.h"

#include <fmt/core.h>

#include <fcntl.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;
using Mark = ShareFolder::Mark;

std::vector<std::int64_t> sizesOf(const std::vector<PendingFile> &files)
{
    std::vector<std::int64_t> sizes(files.size());
    std::ranges::transform(files, sizes.begin(), &PendingFile::bytes);
    return sizes;
}

/// The share stays where it is, for the next attempt should this one be undone.
void linkOrCopy(const fs::path &from, const fs::path &to)
{
    if (::linkat(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), 0) == 0)
        return;
    std::error_code error;
    if (!fs::copy_file(from, to, error))
        throw FileError(from.string(), "cannot copy it: " + error.message());
    if (::fsync(Descriptor(::open(to.c_str(), O_RDONLY | O_CLOEXEC)).get()) != 0)
        throwSystemError(from.string(), "copy it");
}

} // namespace

SharedOutput::SharedOutput(const Conversion &conversion, Part part, JobIdentity job,
                           std::vector<FileStamp> known)
    : m_conversion(conversion), m_part(part), m_known(std::move(known)), m_files(filesOf(conversion.folder)),
      m_owners(dealOut(sizesOf(m_files), part.tasks)),
      m_folder(conversion.request.path, part, std::move(job)), m_receipt(m_folder, paths())
{
}

std::vector<std::string> SharedOutput::paths(std::optional<std::int64_t> task) const
{
    std::vector<std::string> paths;
    for (std::size_t at = 0; at < m_files.size(); ++at) {
        if (!task || m_owners[at] == *task)
            paths.push_back(m_files[at].path);
    }
    return paths;
}

std::int64_t SharedOutput::bytesOf(std::int64_t task) const
{
    std::int64_t bytes = 0;
    for (std::size_t at = 0; at < m_files.size(); ++at)
        bytes = std::min(bytes + (m_owners[at] == task ? m_files[at].bytes : 0), INT64_MAX / 4);
    return bytes;
}

Value::List SharedOutput::lateInputs() const
{
    std::set<std::string_view> known;
    for (const FileStamp &file : m_known)
        known.insert(file.path);
    Value::List late;
    for (std::size_t input = 0; input < m_conversion.inputs.size(); ++input) {
        const FolderPtr &folder = m_conversion.inputs[input]->folder();
        for (const FileStamp &file : folder ? folder->openedFiles() : std::vector<FileStamp>()) {
            // The job names the Hub's commit. Hosts may mount a folder in different places.
            if (!known.contains(file.path) && !isHubPath(file.path))
                late.emplace_back(Value::Map{
                    {"input", input},
                    {"path",
                     fs::absolute(file.path).lexically_relative(fs::absolute(folder->path())).string()},
                    {"size", file.size},
                    {"modified", file.modifiedNanoseconds}});
        }
    }
    return late;
}

bool SharedOutput::isIntact(const Value &mark) const
{
    const auto isThere = [&](const Value &file) {
        const auto stamp = FileStamp::of(m_folder.content() / m_files.at(file.at("file").asInteger()).path);
        return stamp && stamp->size == file.at("size").asInteger();
    };
    const auto isUnchanged = [&](const Value &file) {
        const FolderPtr &folder = m_conversion.inputs.at(file.at("input").asInteger())->folder();
        const auto stamp = FileStamp::of(fs::path(folder->path()) / file.at("path").asText());
        return stamp && stamp->size == file.at("size").asInteger() &&
               stamp->modifiedNanoseconds == file.at("modified").asInteger();
    };
    return std::ranges::all_of(mark.at("files").asList(), isThere) &&
           std::ranges::all_of(mark.at("read").asList(), isUnchanged);
}

bool SharedOutput::hasShare(std::int64_t task) const
{
    return m_folder.look().done.contains(task) && isIntact(m_folder.markOf(Mark::Done, task));
}

Diagnostics SharedOutput::problemsOf(std::int64_t task) const
{
    Diagnostics problems;
    const Value mark = m_folder.markOf(Mark::Stopped, task);
    for (const Value &problem : mark.asList())
        problems.push_back({Diagnostic::Severity::Problem, problem.at("kind").asText(),
                            problem.at("message").asText(), problem.at("key").asText()});
    return problems;
}

void SharedOutput::recover() const
{
    if (m_folder.look().publisher != m_part.task)
        return;
    const Descriptor lock = m_folder.excludeTwin();
    clearAbandoned(m_folder.output());
}

void SharedOutput::join()
{
    m_folder.join([&](const fs::path &content) {
        makeSubfolders(m_conversion.folder, content, m_conversion.request.path);
    });
}

void SharedOutput::requireInputsUnchanged() const
{
    for (const FileStamp &input : filesReadFor(m_conversion.inputs))
        input.requireUnchanged();
}

/// For this share and all that are not begun. What the others have taken is no longer free.
void SharedOutput::requireRoom() const
{
    // First, or a task that begins meanwhile would count twice.
    const std::int64_t free = freeBytesIn(m_folder.path());
    const ShareFolder::State state = m_folder.look();
    std::int64_t needed = 0;
    for (std::size_t at = 0; at < m_files.size(); ++at) {
        const std::int64_t task = m_owners[at];
        if (task == m_part.task || (!state.done.contains(task) && !state.writing.contains(task)))
            needed = std::min(needed + m_files[at].bytes, INT64_MAX / 4);
    }
    requireFreeSpace(m_conversion.request.path, needed, free);
}

void SharedOutput::writeShare(const Context &context, const Check &beforeHandingIn)
{
    requireInputsUnchanged();
    const fs::path scratch = m_folder.scratch();
    // Its space is needed. Otherwise only a finished share starts a job, so that a failed task binds no
    // other.
    if (!m_folder.look().deadJob.empty())
        join();
    requireRoom();

    std::vector<std::size_t> own;
    FileWriter writer(context, bytesOf(m_part.task));
    try {
        const BegunChecksums checksums;
        for (std::size_t at = 0; at < m_files.size(); ++at) {
            if (m_owners[at] != m_part.task)
                continue;
            writer.write(m_files[at], scratch / std::to_string(at),
                         m_conversion.request.path + m_files[at].path);
            own.push_back(at);
        }
        checksums.finish(context);
        requireInputsUnchanged();
        beforeHandingIn();
        context.throwIfStopped();
    } catch (const Cancelled &) {
        discardAtOnce(scratch);
        throw;
    }
    writer.finish();
    // A twin may have been faster.
    if (!hasShare(m_part.task) && !isPublished())
        handIn(own);
}

void SharedOutput::handIn(const std::vector<std::size_t> &files)
{
    join();
    m_folder.removeMark(Mark::Done);
    m_folder.removeMark(Mark::Stopped);
    Value::List sizes;
    for (const std::size_t at : files) {
        const fs::path written = m_folder.scratch() / std::to_string(at);
        sizes.emplace_back(Value::Map{{"file", at}, {"size", File::open(written)->size()}});
        ShareFolder::place(written, m_folder.content() / m_files[at].path);
    }
    syncFolder(m_folder.content());
    for (const std::string &subfolder : m_conversion.folder.subfolders())
        syncFolder(m_folder.content() / subfolder);
    m_folder.setMark(Mark::Done, Value::Map{{"files", std::move(sizes)}, {"read", lateInputs()}});
}

void SharedOutput::stop(const Diagnostics &problems)
{
    Value::List mark;
    for (const Diagnostic &problem : problems)
        mark.emplace_back(
            Value::Map{{"kind", problem.kind}, {"message", problem.message}, {"key", problem.key}});
    join();
    m_folder.removeMark(Mark::Done);
    m_folder.setMark(Mark::Stopped, std::move(mark));
}

/// Shares may wait for days, in a scratch space that is purged.
void SharedOutput::requireAllShares() const
{
    const std::vector<std::string> there = treeUnder(m_folder.content()).files;
    for (std::int64_t task = 1; task <= m_part.tasks; ++task) {
        if (!isIntact(m_folder.markOf(Mark::Done, task)))
            throw FileError(
                m_conversion.request.path,
                fmt::format("the share of task {}, or an input that it read, has changed since it "
                            "was written; run that task again",
                            task));
    }
    std::vector<std::string> planned = paths();
    std::ranges::sort(planned);
    std::vector<std::string> strays;
    std::ranges::set_difference(there, planned, std::back_inserter(strays));
    if (!strays.empty())
        throw FileError((m_folder.content() / strays.front()).string(), "no task wrote it; delete it");
    requireInputsUnchanged();
}

bool SharedOutput::publish(const Check &beforePublishing)
{
    requireAllShares();
    if (std::error_code absent; !fs::is_directory(m_folder.output(), absent)) {
        // Any number of tasks may try: the rename succeeds once.
        beforePublishing();
        m_receipt.issue(m_folder.content());
        requirePlaced(moveFile(m_folder.content(), m_folder.output()), m_conversion.request.path);
        syncFolder(m_folder.output().parent_path());
        return true;
    }
    if (!m_folder.claimPublishing())
        return false;
    const Descriptor lock = m_folder.excludeTwin();
    if (isPublished())
        return false;
    beforePublishing();
    updateExisting();
    return true;
}

void SharedOutput::updateExisting()
{
    const std::string &path = m_conversion.request.path;
    // Runs that write beside the output never look inside it, whatever their hosts know of this one's locks.
    Staging staging(path, 0, Staging::Place::Inside);
    makeSubfolders(m_conversion.folder, staging.pathOf(""), path);
    for (const PendingFile &file : m_files)
        linkOrCopy(m_folder.content() / file.path, staging.pathOf(file.path));
    m_receipt.issue(staging.pathOf(""));
    staging.publishFolder(m_conversion.request.force,
                          [&](const std::string &file) { return m_conversion.folder.replacesWeights(file); });
}

void SharedOutput::clear()
{
    m_folder.clear();
    m_receipt.dropSpare();
}

} // namespace tensorgraft
