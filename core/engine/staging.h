#pragma once

#include "core/engine/staging_layout.h"
#include "core/io/descriptor.h"

#include <filesystem>
#include <functional>

namespace tensorgraft {

struct FolderUpdate;

/// A hidden folder near the output, where its files are written before they take their place in one step.
/// It is removed afterwards; one that a killed process left is removed by the next run.
class Staging {
public:
    /// Where the files wait for a folder that exists.
    enum class Place {
        /// Where it can be, so that the folder can be exchanged whole.
        Beside,
        /// For a folder that may hold any amount of other things.
        Inside,
    };

    /// `output` ends in `/` for a folder. Throws FileError, also when `neededBytes` are not free.
    Staging(std::string output, std::int64_t neededBytes, Place place = Place::Beside);
    Staging(const Staging &) = delete;
    Staging &operator=(const Staging &) = delete;
    ~Staging();

    const std::filesystem::path &folder() const { return m_folder; }
    /// Where to write the output's file of that name or path.
    std::string pathOf(const std::string &name) const { return content() / name; }

    void publishFile(const std::string &name, bool replace) const;
    /// In an existing folder, new files replace those of their path, `isObsolete` names those that go
    /// too, and all else stays. An empty folder needs no `replace`.
    void publishFolder(bool replace, const std::function<bool(const std::string &)> &isObsolete);

private:
    std::filesystem::path content() const { return m_folder / staged::content; }
    bool createIn(const std::filesystem::path &parent);
    void updateFolder(FolderUpdate &update);
    void moveIntoPlace(const std::filesystem::path &from, const std::filesystem::path &to,
                       bool replace) const;

    std::string m_shownPath;
    std::filesystem::path m_output;
    std::filesystem::path m_folder;
    /// Locked while this process lives, which tells a live staging folder from an abandoned one.
    Descriptor m_lock;
};

/// The absolute path, without a last slash. That of a folder, which ends in `/`, has its links resolved.
std::filesystem::path placeOf(const std::string &output);

/// The largest number where the file system does not say.
std::int64_t freeBytesIn(const std::filesystem::path &folder);
/// Throws FileError.
void requireFreeSpace(const std::string &output, std::int64_t neededBytes, std::int64_t freeBytes);

/// Settles and removes the staging folders in `parent` that killed runs have left.
void clearAbandoned(const std::filesystem::path &parent);
/// Deletes the files below a folder, without waiting for their space to be freed.
void discardAtOnce(const std::filesystem::path &folder);

/// The staging folders of other runs do not count.
bool isEmptyFolder(const std::filesystem::path &folder);

} // namespace tensorgraft
