#pragma once

#include "core/checkpoint/root.h"

// What has to be asked before a checkpoint can be run. Nothing here runs code.
namespace tensorgraft::jobs {

struct ModelNeeds {
    /// The model that runs it; empty when it is one itself, or when none is known.
    std::string code;
    bool lacksCode = false;
    bool needsPython = false;
};

/// `code` is what the user has named, or empty. A file in a library's folder gets that folder.
ModelNeeds needsOf(const std::string &checkpoint, const std::string &code);

/// What the user can change after a model has failed to build.
enum class Remedy { Other, Python, Trust };
Remedy remedyFor(std::string_view error);
/// The one that an error with the remedy `Trust` is about.
std::string folderToTrust(std::string_view error);

/// A FILE.py to fill in. Its function is `templateFunction`.
std::string codeTemplateFor(const Rooted &weights);
constexpr std::string_view templateFunction = "build";

} // namespace tensorgraft::jobs
