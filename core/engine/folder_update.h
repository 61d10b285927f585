#pragma once

#include <filesystem>
#include <functional>

namespace tensorgraft {

/// Puts staged files into a folder that exists: they replace those of their name, obsolete ones go too, and
/// all else stays. Its ways stand best first, and one that returns false has changed nothing. After any of
/// them, and after a FileError, the staging folder must be settled.
struct FolderUpdate {
    std::filesystem::path output;
    std::filesystem::path staging;
    std::function<bool(const std::string &)> isObsolete;

    /// Where only one name changes.
    bool byRenaming() const;
    /// For a staging folder beside the output. Needs hard links and an atomic exchange.
    bool byExchange() const;
    /// For one inside it. Needs hard and symbolic links.
    bool byLinks() const;
    /// Likewise inside. The only way that a kill can catch with neither output whole.
    void fileByFile() const;

    /// The names of the new files, and of the obsolete ones.
    std::vector<std::string> changingNames() const;
};

/// Not a mount point, nor a folder whose parent is read-only, nor one that this process works in.
bool canBeExchanged(const std::filesystem::path &folder);

} // namespace tensorgraft
