#pragma once

#include "core/storage/hub_client.h"

namespace tensorgraft {

/// One repository in huggingface_hub's cache, which is only ever read:
///
///     KIND--ORG--NAME/refs/REVISION            holds a commit
///                    /snapshots/COMMIT/PATH    a link to a blob, or the file itself
///                    /blobs/HASH               complete; an unfinished one has another name
///                    /trees/COMMIT.json        the whole listing, after some kinds of download
class HubCache {
public:
    HubCache(const HubName &name, const std::string &cacheFolder);

    /// What the revision stood for when it was last downloaded. Throws HubError when it never was.
    std::string findCommit() const;
    /// The files that are there. Also the commit's JSON files and further ranks that are known to be missing,
    /// so that a job stops where it needs them, and does not take the model for one that has none.
    std::vector<HubEntry> listFiles(const std::string &commit) const;
    /// A file on disk with that content, or empty.
    std::string copyOf(const std::string &commit, const HubEntry &file) const;

private:
    HubName m_name;
    std::string m_folder;
};

} // namespace tensorgraft
