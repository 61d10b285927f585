#include "core/engine/share_folder.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/engine/staging.h"
#include "core/formats/output_file.h"
#include "core/io/directory.h"
#include "core/io/file.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <cerrno>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view jobsName = "job";
constexpr std::string_view identityName = "identity";
constexpr std::string_view publisherName = "publisher";
constexpr std::string_view donePrefix = "done-";
constexpr std::string_view stoppedPrefix = "stopped-";
constexpr std::string_view writingPrefix = "writing-";
constexpr std::string_view retiredPrefix = "retired-";

constexpr std::int64_t mostMarkBytes = 256 << 20;
/// Leaves room for the prefix within a file system's 255.
constexpr std::size_t longestName = 200;

std::string digestOf(std::string_view text)
{
    return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

/// None for a folder that is not there, or no longer.
std::vector<std::string> namesIfAny(const fs::path &folder)
{
    std::error_code error;
    std::vector<std::string> names;
    for (fs::directory_iterator entry(folder, error); !error && entry != fs::end(entry);
         entry.increment(error))
        names.push_back(entry->path().filename());
    if (error && error.value() != ENOENT && error.value() != ENOTDIR && error.value() != ESTALE)
        throw FileError(folder.string(), "cannot list it: " + error.message());
    return names;
}

/// Unlike fs::remove_all, it carries on where another task deletes the same files.
void removeTree(const fs::path &path)
{
    if (::unlink(path.c_str()) == 0 || errno == ENOENT)
        return;
    std::error_code error;
    if (!fs::is_directory(fs::symlink_status(path, error)))
        return;
    for (fs::directory_iterator entry(path, error); !error && entry != fs::end(entry); entry.increment(error))
        removeTree(entry->path());
    ::rmdir(path.c_str());
}

void makeFolder(const fs::path &folder)
{
    if (::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST)
        throwSystemError(folder.string(), "create it");
}

/// The number that follows `prefix`, up to a dash; zero for another name.
std::int64_t taskIn(std::string_view name, std::string_view prefix)
{
    if (!name.starts_with(prefix))
        return 0;
    name.remove_prefix(prefix.size());
    return parseInteger(name.substr(0, name.find('-'))).value_or(0);
}

/// Of any job.
std::int64_t writerOf(const std::string &name)
{
    const std::size_t dash = name.find('-', writingPrefix.size());
    return name.starts_with(writingPrefix) ? taskIn(name, name.substr(0, dash + 1)) : 0;
}

Value readJson(const fs::path &file)
{
    const std::string text = readSmallFile(file, mostMarkBytes);
    try {
        return parseJson(text);
    } catch (const Error &error) {
        throw FileError(file.string(), error.what());
    }
}

} // namespace

std::string JobIdentity::digest() const
{
    return digestOf(toJson(fields));
}

ShareFolder::ShareFolder(std::string output, Part part, JobIdentity job)
    : m_shownPath(std::move(output)), m_part(part), m_job(std::move(job)), m_digest(m_job.digest()),
      m_output(placeOf(m_shownPath))
{
    const std::string name = m_output.filename();
    const std::string hidden = std::string(stagingPrefix) + "parts";
    m_home = m_output.parent_path() / (hidden + '-' + (name.size() > longestName ? digestOf(name) : name));
    m_otherHome = m_output / hidden;
    if (std::error_code absent; fs::is_directory(m_output, absent) && namesIfAny(m_home).empty())
        std::swap(m_home, m_otherHome);
}

ShareFolder::~ShareFolder()
{
    if (m_scratch.empty())
        return;
    removeTree(m_scratch);
    ::rmdir(m_home.c_str());
}

fs::path ShareFolder::jobFolder() const
{
    return m_home / jobsName / m_digest;
}

fs::path ShareFolder::content() const
{
    return jobFolder() / staged::content;
}

fs::path ShareFolder::receipt() const
{
    return m_home / "receipt";
}

fs::path ShareFolder::markPath(Mark mark, std::int64_t task) const
{
    return jobFolder() / fmt::format("{}{}", mark == Mark::Done ? donePrefix : stoppedPrefix, task);
}

std::string ShareFolder::currentJob() const
{
    if (std::ranges::count(namesIfAny(m_home), jobsName) == 0)
        return {};
    const std::vector<std::string> jobs = namesIfAny(m_home / jobsName);
    return jobs.empty() ? "" : jobs.front();
}

ShareFolder::State ShareFolder::look() const
{
    State state;
    // First, so that a task that finishes meanwhile is seen as one or the other.
    for (const std::string &name : namesIfAny(m_home)) {
        if (const std::int64_t task = taskIn(name, fmt::format("{}{}-", writingPrefix, m_digest)))
            state.writing.insert(task);
    }
    const std::string job = currentJob();
    if (job.empty())
        return state;
    const std::vector<std::string> names = namesIfAny(m_home / jobsName / job);
    const bool isStopped =
        std::ranges::any_of(names, [](const std::string &name) { return name.starts_with(stoppedPrefix); });
    // Its files have become the output.
    const bool isSpent = std::ranges::count(names, staged::content) == 0;
    if (isSpent || (isStopped && job != m_digest))
        state.deadJob = job;
    if (isSpent || job != m_digest)
        return state;
    for (const std::string &name : names) {
        if (const std::int64_t done = taskIn(name, donePrefix))
            state.done.insert(done);
        else if (const std::int64_t stopped = taskIn(name, stoppedPrefix))
            state.stopped.insert(stopped);
        else if (name == publisherName)
            state.publisher = taskIn(joinText(namesIfAny(jobFolder() / name), ""), "");
    }
    return state;
}

void ShareFolder::requireNoOtherJob() const
{
    if (!namesIfAny(m_otherHome / jobsName).empty()) {
        const fs::path &inside = m_home.parent_path() == m_output ? m_home : m_otherHome;
        throw FileError(m_shownPath,
                        fmt::format("it was made while tasks ran, so shares wait both beside it and in it; "
                                    "delete {}, and run the tasks again",
                                    inside.string()));
    }
    const std::string job = currentJob();
    if (job.empty() || job == m_digest || look().deadJob == job)
        return;
    const fs::path file = m_home / jobsName / job / identityName;
    // Another task has just found it dead.
    if (!FileStamp::of(file) && currentJob() != job)
        return requireNoOtherJob();
    const Value theirs = readJson(file);
    const auto differing = std::ranges::find_if(m_job.fields, [&](const Field &field) {
        return !theirs.find(field.name) || theirs.at(field.name) != field.value;
    });
    throw FileError(m_shownPath,
                    fmt::format("the shares that wait for it differ from this task's in {}; run the task as "
                                "they were run, or delete {} and run all tasks again",
                                differing == m_job.fields.end() ? "their job" : differing->name,
                                m_home.string()));
}

const fs::path &ShareFolder::scratch()
{
    if (!m_scratch.empty())
        return m_scratch;
    for (const std::string &name : namesIfAny(m_home)) {
        if (writerOf(name) == m_part.task)
            removeTree(m_home / name);
    }
    // Whoever finds the folder empty removes it.
    while (m_scratch.empty()) {
        if (::mkdir(m_home.c_str(), 0777) != 0 && errno != EEXIST)
            throwSystemError(m_shownPath, "write in its folder");
        std::string name = m_home / fmt::format("{}{}-{}-XXXXXX", writingPrefix, m_digest, m_part.task);
        if (::mkdtemp(name.data()))
            m_scratch = name;
        else if (std::error_code absent;
                 (errno != ENOENT && errno != ESTALE) || fs::is_symlink(m_home, absent))
            throwSystemError(m_shownPath, "write in its folder");
    }
    syncFolder(m_home.parent_path());
    return m_scratch;
}

std::string ShareFolder::claim(const fs::path &offer, const fs::path &seat)
{
    syncFolder(offer);
    moveFile(offer, seat);
    const int cause = errno;
    syncFolder(seat.parent_path());
    const std::vector<std::string> held = namesIfAny(seat);
    errno = cause;
    requirePlaced(!held.empty(), seat);
    removeTree(offer);
    return held.front();
}

void ShareFolder::retire(const std::string &job) const
{
    // By the job's name, so that of tasks that do this at once none takes away its successor.
    const fs::path retired = m_home / (std::string(retiredPrefix) + job);
    removeTree(retired);
    moveFile(m_home / jobsName / job, retired);
    removeTree(retired);
}

void ShareFolder::join(const std::function<void(const fs::path &)> &prepare)
{
    if (const std::string dead = look().deadJob; !dead.empty())
        retire(dead);
    if (currentJob().empty()) {
        const fs::path offer = scratch() / jobsName;
        const fs::path job = offer / m_digest;
        for (const fs::path &folder : {offer, job, job / staged::content})
            makeFolder(folder);
        prepare(job / staged::content);
        put(job / identityName, toJson(m_job.fields, JsonLayout::Indented) + '\n');
        claim(offer, m_home / jobsName);
    }
    requireNoOtherJob();
}

void ShareFolder::put(const fs::path &file, std::string_view text)
{
    const fs::path draft = scratch() / "draft";
    {
        OutputFile out(draft, file, {});
        out.write(0, text);
        out.sync();
    }
    place(draft, file);
    syncFolder(file.parent_path());
}

void ShareFolder::place(const fs::path &from, const fs::path &to)
{
    const std::optional<FileStamp> file = FileStamp::of(from);
    if (moveFile(from, to))
        return;
    const int cause = errno;
    const std::optional<FileStamp> there = FileStamp::of(to);
    errno = cause;
    requirePlaced(file && there && file->isSameFile(*there), to);
}

void ShareFolder::setMark(Mark mark, const Value &content)
{
    put(markPath(mark, m_part.task), toJson(content));
}

void ShareFolder::removeMark(Mark mark) const
{
    const fs::path path = markPath(mark, m_part.task);
    if (::unlink(path.c_str()) != 0 && errno != ENOENT)
        throwSystemError(path.string(), "delete it");
}

Value ShareFolder::markOf(Mark mark, std::int64_t task) const
{
    return readJson(markPath(mark, task));
}

bool ShareFolder::claimPublishing()
{
    const std::string task = std::to_string(m_part.task);
    const fs::path offer = scratch() / publisherName;
    makeFolder(offer);
    makeFolder(offer / task);
    return claim(offer, jobFolder() / publisherName) == task;
}

Descriptor ShareFolder::excludeTwin() const
{
    Descriptor lock(::open((jobFolder() / "twins").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    ::flock(lock.get(), LOCK_EX);
    return lock;
}

void ShareFolder::clear()
{
    try {
        // Once the job is gone, what others write here may be the next one's.
        const bool isOurs = currentJob() == m_digest;
        for (const std::string &name : namesIfAny(m_home)) {
            if (name.starts_with(retiredPrefix) ||
                name.starts_with(std::string(writingPrefix) + (isOurs ? "" : m_digest)))
                removeTree(m_home / name);
        }
        if (isOurs)
            retire(m_digest);
    } catch (const FileError &) {
        // The next run of any task clears the rest.
        return;
    }
    for (const fs::path &folder : {m_home / jobsName, m_home, m_otherHome})
        ::rmdir(folder.c_str());
}

} // namespace tensorgraft
