#include "core/io/folder.h"

#include "core/base/text.h"
#include "core/io/directory.h"
#include "core/io/paths.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

bool isInside(const fs::path &path, const fs::path &folder)
{
    const fs::path relative = path.lexically_relative(folder);
    return !relative.empty() && *relative.begin() != "..";
}

bool isBlobOfSnapshot(const fs::path &path, const fs::path &folder)
{
    for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
        if (above.filename() != "snapshots")
            continue;
        // A repository's blobs may in turn be links to those that the whole cache shares.
        const fs::path shared = above.parent_path().parent_path() / "blobs";
        std::error_code absent;
        if (isInside(path, above.parent_path() / "blobs") ||
            (isInside(path, shared) && fs::exists(shared / ".huggingface-shared-blobs", absent)))
            return true;
    }
    return false;
}

/// After a kill, the files of an output's subfolder may be links into that subfolder's own staged versions.
bool isStagedFor(const fs::path &path, const fs::path &folder)
{
    for (fs::path version = path; version.has_relative_path(); version = version.parent_path()) {
        const fs::path output = version.parent_path().parent_path();
        if (version.parent_path().filename().string().starts_with(stagingPrefix) && isInside(folder, output))
            return isInside(path, version / folder.lexically_relative(output));
    }
    return false;
}

} // namespace

Folder::Folder(std::string path) : m_path(path.empty() ? "." : std::move(path)) {}

std::string Folder::resolve(std::string_view relative) const
{
    const fs::path full = fs::path(m_path) / relative;
    const auto leadsOut = [&] {
        return FileError(
            m_path, fmt::format("the path '{}' leads out of the checkpoint's folder", printable(relative)));
    };
    // The Hub has no links.
    if (isHubPath(m_path)) {
        if (relative.find('\0') != std::string_view::npos || relative.starts_with('/') ||
            !isInside((fs::path(".") / relative).lexically_normal(), "."))
            throw leadsOut();
        return full;
    }
    std::error_code folderError;
    std::error_code fileError;
    const fs::path folder = fs::canonical(m_path, folderError);
    const fs::path real = fs::weakly_canonical(folder / relative, fileError);
    if (folderError || fileError) {
        throw FileError(full.string(),
                        "cannot open it: " + (folderError ? folderError : fileError).message());
    }
    if (relative.find('\0') != std::string_view::npos || fs::path(relative).is_absolute() ||
        !isInside((folder / relative).lexically_normal(), folder) ||
        !(isInside(real, folder) || isBlobOfSnapshot(real, folder) || isStagedFor(real, folder)))
        throw leadsOut();
    return full;
}

bool Folder::hasFile(std::string_view relative) const
{
    return isFileAt(fs::path(m_path) / relative);
}

bool Folder::hasFolder(std::string_view relative) const
{
    return isFolderAt(fs::path(m_path) / relative);
}

std::vector<std::string> Folder::list(std::string_view relative) const
{
    const fs::path folder = resolve(relative);
    std::vector<std::string> names = namesIn(folder);
    std::erase_if(names, [&](const std::string &name) { return isVacantLink(folder / name); });
    std::ranges::sort(names, naturalLess);
    return names;
}

FilePtr Folder::open(std::string_view relative) const
{
    return openTrusted(resolve(relative));
}

FilePtr Folder::openTrusted(const std::string &fullPath) const
{
    FilePtr file = File::open(fullPath);
    const std::scoped_lock lock(m_mutex);
    // The first version is the one that counts, should the file be opened again.
    m_opened.try_emplace(fullPath, file->stamp());
    return file;
}

std::vector<FileStamp> Folder::openedFiles() const
{
    const std::scoped_lock lock(m_mutex);
    std::vector<FileStamp> stamps;
    stamps.reserve(m_opened.size());
    for (const auto &[name, stamp] : m_opened)
        stamps.push_back(stamp);
    return stamps;
}

} // namespace tensorgraft
