#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// Makes the file at a path inside the output, with the folders above it, and has `fill` write it.
using FileMaker = std::function<void(const std::string &path, const std::function<void(OutputFile &)> &fill)>;

/// The writer of a format whose checkpoint is a folder, which no extension can name.
struct FolderFormat {
    /// Its name, `check` and `holds`.
    Format format;
    /// Whether a file in the folder is part of such a checkpoint, whoever wrote that.
    bool (*owns)(const Folder &folder, const std::string &path) = nullptr;
    /// The same checkpoint gives the same bytes.
    void (*write)(const Checkpoint &output, const FileMaker &make) = nullptr;
};

const std::vector<FolderFormat> &allFolderFormats();
/// Throws Error, listing the names, for one that is unknown.
const FolderFormat &folderFormatNamed(std::string_view name);

} // namespace tensorgraft
