#pragma once

#include "core/engine/folder_output.h"

#include <filesystem>

namespace tensorgraft {

class OutputFile;

/// A file of an output that is yet to be written.
struct PendingFile {
    /// From the output's top.
    std::string path;
    std::function<void(OutputFile &)> fill;
    /// Of its tensors, its text or the file that it copies.
    std::int64_t bytes = 0;
    /// The file whose mode it gets, or empty.
    std::string original;
};

/// The weights come first. They refer to `folder`.
std::vector<PendingFile> filesOf(const FolderOutput &folder);

/// Makes them under `top`, with the modes of their originals. Errors call that `shownTop`.
void makeSubfolders(const FolderOutput &folder, const std::filesystem::path &top,
                    const std::string &shownTop);

/// Writes files durably, one after another, and adds up their progress.
class FileWriter {
public:
    FileWriter(const Context &context, std::int64_t totalBytes) : m_context(context), m_total(totalBytes) {}

    /// Creates `place`. Errors call it `shownPath`.
    void write(const PendingFile &file, const std::string &place, const std::string &shownPath);
    /// Completes the progress, and returns the shown paths.
    std::vector<std::string> finish();

private:
    const Context &m_context;
    std::int64_t m_total;
    std::int64_t m_done = 0;
    std::vector<std::string> m_files;
};

} // namespace tensorgraft
