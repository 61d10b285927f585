#pragma once

#include "core/base/diagnostic.h"
#include "core/checkpoint/checkpoint.h"
#include "core/io/folder.h"

namespace tensorgraft {

class OutputFile;

/// What a format is asked to recognise and read: a file, or a folder.
struct Input {
    /// As errors should name it.
    std::string path;
    /// Null for a folder.
    ByteSourcePtr bytes;
    /// The file's first 4 KiB.
    std::string head;
    /// The folder itself, or the one that holds the file.
    FolderPtr folder;
    Context context;

    bool isFolder() const { return bytes == nullptr; }
};

/// One checkpoint format. Each lives in a folder of its own and is listed in registry.cpp.
struct Format {
    std::string_view name;

    /// By content, cheaply, and never by extension. True for a damaged file of this format too, so that
    /// `read` can name the damage.
    bool (*recognises)(const Input &input) = nullptr;
    /// Reads headers only, where the format allows. A plain Error gets the file's name from the caller.
    Contents (*read)(const Input &input) = nullptr;

    /// The extensions that choose it for writing, with their dot; empty when it is read-only.
    std::vector<std::string_view> extensions;
    /// When false, `check` and `write` get a tree that is one map from whole keys to leaves.
    bool nests = true;
    /// Whether `write` keeps Contents::metadata.
    bool holdsMetadata = false;
    /// Before anything is written, and without reading tensor data: a problem for what the format cannot
    /// hold, and a warning or a note for what it changes or leaves out.
    Diagnostics (*check)(const Checkpoint &output) = nullptr;
    /// False for a leaf that `write` leaves out, as `check` tells.
    bool (*holds)(const Node &leaf) = nullptr;
    /// Like `check`, which sees all shards as one, but for the limits of each file. May be null.
    Diagnostics (*checkFile)(const Checkpoint &shard) = nullptr;
    /// The same checkpoint gives the same bytes.
    void (*write)(const Checkpoint &output, OutputFile &file) = nullptr;
};

/// In the order in which they are tried.
const std::vector<Format> &allFormats();

/// The format that an output path's extension picks. Throws FileError, listing the extensions, when none
/// does.
const Format &formatForOutput(const std::string &path);

/// Opens a file or a folder, of whatever format it is. Throws FileError with the cause. Jobs use openModel().
std::shared_ptr<Checkpoint> openCheckpoint(const std::string &path, const Context &context = {});

} // namespace tensorgraft
