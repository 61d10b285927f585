#pragma once

#include "core/io/directory.h"

#include <functional>

namespace tensorgraft {

/// Puts staged files into a folder that exists: they replace those of their path, obsolete ones beside them
/// go too, and all else stays. Its ways stand best first, and one that returns false has changed nothing.
/// After any of them, and after a FileError, the staging folder must be settled.
struct FolderUpdate {
    std::filesystem::path output;
    std::filesystem::path staging;
    /// What is staged. The output has each of these folders as a real one, or not at all.
    FileTree written;
    std::function<bool(const std::string &path)> isObsolete;

    /// Where only one name changes.
    bool byRenaming() const;
    /// For a staging folder beside the output. Needs hard links and an atomic exchange.
    bool byExchange() const;
    /// For one inside it. Needs hard and symbolic links.
    bool byLinks() const;
    /// Likewise inside. The only way that a kill can catch with neither output whole.
    void fileByFile() const;

    /// What `top` has in those of its folders that are staged too, apart from these folders.
    std::vector<std::string> pathsIn(const std::filesystem::path &top) const;
    bool isWritten(const std::string &path) const;
    /// The paths of the new files, and of the obsolete ones.
    std::vector<std::string> changingPaths() const;
    /// Gives `to` the staged folders that `from` has, with their modes.
    bool mirrorFolders(const std::filesystem::path &from, const std::filesystem::path &to) const;
    void syncFolders(const std::filesystem::path &top) const;
};

/// Not a mount point, nor a folder whose parent is read-only, nor one that this process works in.
bool canBeExchanged(const std::filesystem::path &folder);

} // namespace tensorgraft
