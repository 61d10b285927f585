#pragma once

#include "core/engine/conversion.h"

namespace tensorgraft::jobs {

/// One of the things that `convert` can write.
struct OutputKind {
    std::string name;
    /// How the output's path may end, the usual one first: extensions, or a slash.
    std::vector<std::string> endings;
    /// For --format; empty where the ending says it all.
    std::string format;
    /// What --quantize may be.
    std::vector<std::string> quantisations;

    bool isFolder() const { return endings.front() == "/"; }
    bool isModelFolder() const { return isFolder() && format.empty(); }
    /// Empty when the path ends otherwise.
    std::string_view endingOf(const std::string &path) const;
};

const std::vector<OutputKind> &outputKinds();

/// The kind that the output's layout came in: the target's, or else the first source's.
const OutputKind &usualKindFor(const Plan &plan);
/// Whether the output's layout has a config, which only some kinds can hold.
bool hasConfig(const Plan &plan);

/// With the slash that the path of a folder which is there lacks.
OutputRequest withFolderNamed(OutputRequest output);

} // namespace tensorgraft::jobs
