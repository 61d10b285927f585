#pragma once

#include <filesystem>
#include <vector>

namespace tensorgraft {

/// Starts the name of a hidden folder in which an output is made.
constexpr std::string_view stagingPrefix = ".tensorgraft-staging-";

/// A link's text without the steps up at its start.
std::string withoutStepsUp(std::string target);

/// A link into such a folder that leads nowhere: a name that only the other version of the output has.
bool isVacantLink(const std::filesystem::path &path);

/// Sorted. Throws FileError, since a list that lacks a name can cost its file.
std::vector<std::string> namesIn(const std::filesystem::path &folder);

/// All below a folder, by relative paths, without following links.
struct FileTree {
    /// Each with its slash, and before what it holds. The first is the top, which is empty.
    std::vector<std::string> folders;
    /// Sorted.
    std::vector<std::string> files;
};
FileTree treeUnder(const std::filesystem::path &folder);

/// And not a link to one. The path may end with a slash. Throws FileError where that cannot be told.
bool isRealFolder(const std::filesystem::path &path);

/// Makes its list of names durable.
void syncFolder(const std::filesystem::path &folder);

/// Over what is there. On failure, errno says why.
bool moveFile(const std::filesystem::path &from, const std::filesystem::path &to);

/// For the steps of putting `path` in place. Throws FileError, with the cause in errno, unless `isDone`.
void requirePlaced(bool isDone, const std::filesystem::path &path);

} // namespace tensorgraft
