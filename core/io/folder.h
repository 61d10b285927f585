#pragma once

#include "core/io/file.h"

#include <map>
#include <mutex>
#include <vector>

namespace tensorgraft {

/// The folder of a checkpoint. Every path that comes from inside a file is opened through it, and
/// cannot lead out. It remembers what it opened, so that a conversion can tell its inputs. Thread-safe.
class Folder {
public:
    explicit Folder(std::string path);

    const std::string &path() const { return m_path; }

    /// The full path. Throws FileError when `relative` leads out, by `..` or by a link. The one
    /// exception is the links of a Hugging Face cache snapshot into that cache's `blobs`.
    std::string resolve(std::string_view relative) const;
    bool hasFile(std::string_view relative) const;
    bool hasFolder(std::string_view relative) const;
    /// The names in a subfolder, in natural order.
    std::vector<std::string> list(std::string_view relative = ".") const;

    FilePtr open(std::string_view relative) const;
    /// For the file that the user named, which may be a link to anywhere.
    FilePtr openTrusted(const std::string &fullPath) const;
    std::vector<FileStamp> openedFiles() const;

private:
    std::string m_path;
    mutable std::mutex m_mutex;
    mutable std::map<std::string, FileStamp> m_opened;
};

using FolderPtr = std::shared_ptr<const Folder>;

} // namespace tensorgraft
