#pragma once

#include "core/engine/folder_output.h"
#include "core/io/file.h"

#include <unordered_set>

namespace tensorgraft {

struct FileSet;

struct OutputRequest {
    /// Its extension picks the format; a last `/` means a Hugging Face folder, and `<r>` a file for each
    /// rank.
    std::string path;
    /// Whether what is there may be replaced.
    bool force = false;
    /// For a folder. Zero means the default, 5 GB.
    std::int64_t maxShardBytes = 0;
    /// The name of a format whose checkpoint is a folder, or empty.
    std::string format;
    /// The name of a quantisation, such as `q4_k_m` or `fp8`, or empty.
    std::string quantize;
    /// `I/N`: only this task's share of a folder is written. Empty for all of it.
    std::string part;
};

/// A plan bound to an output: what would be written, and all that there is to say about it.
struct Conversion {
    OutputRequest request;
    const Format *format = nullptr;
    /// Lazy. Tensors that the plan could not make are absent.
    CheckpointPtr output;
    /// The plan's, and the format's.
    Diagnostics diagnostics;
    /// Tensors that the format cannot hold and leaves out. The two figures do not count them.
    std::unordered_set<const Tensor *> omitted;
    std::int64_t tensorCount = 0;
    std::int64_t tensorBytes = 0;

    /// Where the format has names and types of its own, as GGUF has, the tensors as it holds them.
    std::vector<PlannedTensor> mapped;

    /// Empty unless the output is one.
    FolderOutput folder;
    std::vector<CheckpointPtr> inputs;
    /// Null unless the output is one.
    std::shared_ptr<const FileSet> fileSet;

    /// A model's folder.
    bool isFolder() const { return request.format.empty() && request.path.ends_with('/'); }
};

/// Writes nothing, and evaluates only the tensors whose values decide a field of a config. Throws FileError
/// for an extension that no format has. `origin` is the plan's request, whose recipe may edit a GGUF file's
/// entries.
Conversion prepareConversion(const Plan &plan, const OutputRequest &request, const Context &context = {},
                             const PlanRequest *origin = nullptr);

/// Writes the output whole, or leaves what was there untouched, and returns the paths written. Progress
/// counts the bytes of tensors and of copied files. `beforePublishing` may still throw. Throws Cancelled, or
/// Error, as it does for a conversion with problems. What may be replaced is for core/jobs to say.
std::vector<std::string> runConversion(const Conversion &conversion, const Context &context = {},
                                       const std::function<void()> &beforePublishing = {});

/// As they were when they were opened.
std::vector<FileStamp> filesReadFor(const std::vector<CheckpointPtr> &checkpoints);

} // namespace tensorgraft
