#pragma once

#include "core/io/folder.h"
#include "core/model/config/config_file.h"

namespace tensorgraft {

/// Files by their path within a folder, each with its text.
using FileTexts = std::vector<std::pair<std::string, std::string>>;

namespace config {

/// The text files of a folder output: those that the recipe writes, over those of the model's folder.
class FolderTexts {
public:
    /// `folder` may be null. Paths start at its top, and those of `written` at its subfolder `base`.
    FolderTexts(FolderPtr folder, std::string base, FileTexts &written, Diagnostics &diagnostics);

    const std::string &base() const { return m_base; }
    bool has(const std::string &path) const;
    bool isFromRecipe(const std::string &path) const;
    /// Throws Error.
    std::string read(const std::string &path) const;
    void write(const std::string &path, std::string text);
    /// The folder's file then counts as absent.
    void leaveOut(const std::string &path) { m_leftOut.insert(path); }

    /// Null when it is absent, or damaged, which is then a problem.
    ConfigFile *open(const std::string &path);
    /// The same for a file that follows another, unless the recipe writes it.
    ConfigFile *follower(const std::string &path);
    /// An empty one that is never written, for problems under that name.
    ConfigFile blank(std::string name) const { return {std::move(name), "{}", m_diagnostics}; }
    /// Writes the opened files that have changed.
    void close();

    void tell(Diagnostic::Severity severity, std::string message);

private:
    std::string *findWritten(const std::string &path) const;

    FolderPtr m_folder;
    std::string m_base;
    FileTexts &m_written;
    std::size_t m_fromRecipe;
    std::set<std::string> m_leftOut;
    Diagnostics &m_diagnostics;
    std::map<std::string, std::optional<ConfigFile>> m_opened;
};

} // namespace config
} // namespace tensorgraft
