#pragma once

#include "core/engine/conversion.h"
#include "core/engine/file_writer.h"
#include "core/engine/receipt.h"

namespace tensorgraft {

/// One task's side of a model's folder that several write together. What may be replaced, and which problems
/// stop, is for core/jobs to say. The functions throw Error.
class SharedOutput {
public:
    using Check = std::function<void()>;

    /// Changes nothing. `known` are the input files whose versions `job` holds.
    SharedOutput(const Conversion &conversion, Part part, JobIdentity job, std::vector<FileStamp> known);

    const ShareFolder &folder() const { return m_folder; }
    /// All of the output's, or those of one task.
    std::vector<std::string> paths(std::optional<std::int64_t> task = {}) const;
    std::int64_t bytesOf(std::int64_t task) const;

    bool isPublished() const { return m_receipt.isValid(); }
    /// Whether the task has handed in its share, which is still there, and is of the inputs as they are.
    bool hasShare(std::int64_t task) const;
    /// Those with which a task stopped.
    Diagnostics problemsOf(std::int64_t task) const;

    /// Finishes or undoes what a run of this task left when it was killed while publishing.
    void recover() const;
    /// Hands the share in, unless `beforeHandingIn` throws. Progress counts its bytes.
    void writeShare(const Context &context, const Check &beforeHandingIn);
    /// Tells the other tasks that the output cannot be finished.
    void stop(const Diagnostics &problems);
    /// For when all shares are there. False when another task does it.
    bool publish(const Check &beforePublishing);
    /// Once it is published.
    void clear();

private:
    void join();
    void requireInputsUnchanged() const;
    void requireRoom() const;
    void requireAllShares() const;
    void handIn(const std::vector<std::size_t> &files);
    /// The input files that only reading the values has opened.
    Value::List lateInputs() const;
    bool isIntact(const Value &mark) const;
    void updateExisting();

    const Conversion &m_conversion;
    Part m_part;
    std::vector<FileStamp> m_known;
    std::vector<PendingFile> m_files;
    /// The task of each.
    std::vector<std::int64_t> m_owners;
    ShareFolder m_folder;
    Receipt m_receipt;
};

} // namespace tensorgraft
