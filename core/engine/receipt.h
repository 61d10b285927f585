#pragma once

#include "core/engine/share_folder.h"

namespace tensorgraft {

/// Shows that an output is, untouched, the one that a job published, so that a task that is run again has
/// nothing to do. The output has the files and bytes of one run, so the receipt is an extended attribute of
/// its first file. Where the file system has none, as NFS 3, it stays in the ShareFolder.
class Receipt {
public:
    /// `files` are all of the output's.
    Receipt(ShareFolder &shares, std::vector<std::string> files);

    /// For the files in `folder`, which are about to become the output.
    void issue(const std::filesystem::path &folder) const;
    bool isValid() const;
    /// Deletes it from the ShareFolder, if the output carries it.
    void dropSpare() const;

private:
    /// Empty when a file is absent.
    std::string textFor(const std::filesystem::path &folder) const;
    /// The one on the output, and the one in the ShareFolder. Empty when absent.
    std::string carried() const;
    std::string spare() const;

    ShareFolder &m_shares;
    std::vector<std::string> m_files;
};

} // namespace tensorgraft
