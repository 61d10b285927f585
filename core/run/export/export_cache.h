#pragma once

#include "core/io/file.h"
#include "core/run/export/dependencies.h"

#include <filesystem>

namespace tensorgraft {

/// A new folder that goes, with what it holds, when this does.
class WorkFolder {
public:
    /// In the cache, so that its files can move there; or else, where that cannot be written, among scratch
    /// files.
    WorkFolder();
    WorkFolder(const WorkFolder &) = delete;
    WorkFolder &operator=(const WorkFolder &) = delete;
    ~WorkFolder();

    std::string operator/(std::string_view name) const { return m_path / name; }
    const std::filesystem::path &path() const { return m_path; }
    std::chrono::system_clock::time_point madeAt() const { return m_madeAt; }

private:
    std::filesystem::path m_path;
    std::chrono::system_clock::time_point m_madeAt;
};

/// What the exporter has made.
struct ExportedFiles {
    Value json;
    ByteSourcePtr data;
    /// Null for a recording.
    std::shared_ptr<const Dependencies> dependencies;
};

/// Hexadecimal.
std::string hashOf(std::string_view bytes);

// An entry is one file, so that it is replaced in one step, and serves whoever has it open after it is
// removed. It counts only while its dependencies are as they were.

std::optional<ExportedFiles> findCached(const std::string &key, const Context &context);

/// Takes `dataPath`, unless it is too large, its dependencies are not all known, or one of them has changed
/// since the work began. Drops the entries that were used longest ago. A cache that cannot be written is no
/// error.
void addToCache(const std::string &key, const ExportedFiles &exported, const std::string &dataPath,
                const WorkFolder &work, const Context &context);

} // namespace tensorgraft
