#pragma once

#include "core/base/value.h"
#include "core/io/file.h"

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
    /// By the clock that stamps files, in nanoseconds.
    std::int64_t madeAt() const { return m_madeAt; }

private:
    std::filesystem::path m_path;
    std::int64_t m_madeAt = 0;
};

/// What the exporter has made.
struct ExportedFiles {
    Value json;
    ByteSourcePtr data;
};

/// Hexadecimal.
std::string hashOf(std::string_view bytes);

// An entry is one file, so that it is replaced in one step, and serves whoever has it open after it is
// removed. It counts only while all that its `depends_on` lists is as it was: the `files`, the names in the
// `listed` folders, the modules in the `searched` ones, and the variables of the `environment`.

std::optional<ExportedFiles> findCached(const std::string &key, const Context &context);

/// Takes `dataPath`, unless it is too large, `depends_on` is null, or one of those files has changed since
/// the work began. Drops the entries that were used longest ago. A cache that cannot be written is no error.
void addToCache(const std::string &key, const Value &json, const std::string &dataPath,
                const WorkFolder &work, const Context &context);

} // namespace tensorgraft
