#pragma once

#include "core/base/value.h"
#include "core/engine/shares.h"
#include "core/io/descriptor.h"

#include <filesystem>
#include <functional>
#include <set>

namespace tensorgraft {

/// What the tasks of a job must have in common. The name of a field completes "they differ in ...".
struct JobIdentity {
    Value::Map fields;

    std::string digest() const;
};

/// The hidden folder in which the shares of an output wait for each other, as one task sees it.
///
///     writing-DIGEST-I-XXXXXX/     what task I has not yet handed in
///     job/DIGEST/identity          one job at a time, from its first share on
///                output/           the files that were handed in
///                done-I, stopped-I
///                publisher/I       who updates an output that exists
///     receipt
///
/// Tasks on different hosts cannot tell whether another lives, so nothing here rests on that, or on a lock.
/// Every step is a rename, and is judged by a listing afterwards: NFS may report a rename that took place as
/// failed, and answers from its cache unless a folder is opened. The folder has no staged::lock, so that
/// other runs never take it for abandoned. The functions throw FileError.
class ShareFolder {
public:
    enum class Mark { Done, Stopped };

    struct State {
        std::set<std::int64_t> done;
        std::set<std::int64_t> stopped;
        /// Also those that were killed at it.
        std::set<std::int64_t> writing;
        /// Zero until a task has claimed it.
        std::int64_t publisher = 0;
        /// A job that can never be published, and gives way to this one.
        std::string deadJob;
    };

    /// Changes nothing. `output` ends in `/`.
    ShareFolder(std::string output, Part part, JobIdentity job);
    ShareFolder(const ShareFolder &) = delete;
    ShareFolder &operator=(const ShareFolder &) = delete;
    /// Deletes what this task has not handed in.
    ~ShareFolder();

    const std::filesystem::path &output() const { return m_output; }
    const std::filesystem::path &path() const { return m_home; }
    const std::string &digest() const { return m_digest; }
    std::filesystem::path content() const;
    std::filesystem::path receipt() const;

    /// Of this job alone.
    State look() const;
    /// Throws when the shares of another job wait for the output, or some of this one's in another place.
    void requireNoOtherJob() const;

    /// A folder of this process's own. Making it deletes those of earlier runs of the task.
    const std::filesystem::path &scratch();
    /// Starts the job unless another task has. `prepare` then gets the folder that is to be content().
    void join(const std::function<void(const std::filesystem::path &)> &prepare);

    /// Renames a file that no other task does.
    static void place(const std::filesystem::path &from, const std::filesystem::path &to);
    /// Durably and in one step.
    void put(const std::filesystem::path &file, std::string_view text);
    void setMark(Mark mark, const Value &content);
    void removeMark(Mark mark) const;
    Value markOf(Mark mark, std::int64_t task) const;

    /// Whether this task is the one. The claim outlives a kill, and passes to the task's next run.
    bool claimPublishing();
    /// Where locks reach, waits for a twin: the same task, started twice.
    Descriptor excludeTwin() const;

    /// Once the output is published. Never throws, and leaves the receipt.
    void clear();

private:
    std::filesystem::path jobFolder() const;
    std::filesystem::path markPath(Mark mark, std::int64_t task) const;
    /// Empty when there is none.
    std::string currentJob() const;
    /// Makes `offer` the folder `seat`, unless that holds something. Returns the name of what it holds then.
    static std::string claim(const std::filesystem::path &offer, const std::filesystem::path &seat);
    void retire(const std::string &job) const;

    std::string m_shownPath;
    Part m_part;
    JobIdentity m_job;
    std::string m_digest;
    std::filesystem::path m_output;
    /// Inside an output that exists, whose parent may be read-only or not shared; else beside it.
    std::filesystem::path m_home;
    std::filesystem::path m_otherHome;
    std::filesystem::path m_scratch;
};

} // namespace tensorgraft
