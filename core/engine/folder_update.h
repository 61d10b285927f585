#pragma once

#include <filesystem>
#include <functional>

namespace tensorgraft {

/// Puts new files into a folder that exists: they replace those of their name, obsolete ones go too, and
/// all else stays. Its three ways stand best first; one that returns false has changed nothing.
struct FolderUpdate {
    std::filesystem::path output;
    /// The new files, in a folder of their own inside the staging folder.
    std::filesystem::path content;
    std::function<bool(const std::string &)> isObsolete;

    /// For a staging folder beside the output. Needs hard links and an atomic exchange.
    bool byExchange() const;
    /// For one inside it. Needs hard and symbolic links, and settleLinks() afterwards, also when it throws.
    bool byLinks() const;
    /// The only one that a kill can catch with neither output whole.
    void fileByFile() const;
};

/// Not a mount point, nor a folder whose parent is read-only.
bool canBeExchanged(const std::filesystem::path &folder);

/// Replaces the links that byLinks() made with the files that they lead to, old or new. Until this
/// returns true, the output needs its staging folder.
bool settleLinks(const std::filesystem::path &staging);

} // namespace tensorgraft
