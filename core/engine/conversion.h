#pragma once

#include "core/plan/plan.h"

namespace tensorgraft {

struct Format;

struct OutputRequest {
    /// Its extension picks the format; a last `/` means a Hugging Face folder.
    std::string path;
    /// Whether what is there may be replaced.
    bool force = false;
    /// For a folder. Zero means the default, 5 GB.
    std::int64_t maxShardBytes = 0;
};

/// A plan bound to an output: what would be written, and all that there is to say about it.
struct Conversion {
    OutputRequest request;
    const Format *format = nullptr;
    /// Lazy. Tensors that the plan could not make are absent.
    CheckpointPtr output;
    /// The plan's, and the format's.
    Diagnostics diagnostics;
    std::int64_t tensorBytes = 0;

    /// For a folder: the files that the recipe writes, with their text, and those to copy, with their path.
    std::vector<std::pair<std::string, std::string>> writtenFiles;
    std::vector<std::pair<std::string, std::string>> carriedFiles;
    std::vector<CheckpointPtr> inputs;

    bool isFolder() const { return request.path.ends_with('/'); }
};

/// Writes nothing and reads no tensor data, but looks at the disk. Throws FileError when the output
/// cannot be used: an unknown extension, or something there without `force`.
Conversion prepareConversion(const Plan &plan, const OutputRequest &request);

struct ConversionResult {
    /// The paths written.
    std::vector<std::string> files;
    /// What the values revealed, such as casts that overflowed; each once.
    Diagnostics diagnostics;
};

/// Writes the output whole, or leaves what was there untouched. Progress counts tensor bytes.
/// Throws Cancelled, or Error, as it does for a conversion with problems.
ConversionResult runConversion(const Conversion &conversion, const Context &context = {});

} // namespace tensorgraft
