#pragma once

#include "core/storage/hub_cache.h"
#include "core/storage/range_reader.h"

#include <memory>
#include <set>

namespace tensorgraft {

/// The files of a repository at one commit. Thread-safe.
class Snapshot {
public:
    struct Member {
        explicit Member(HubEntry listed) : entry(std::move(listed)), reader(entry.size) {}

        HubEntry entry;
        RangeReader reader;
    };

    /// Asks the Hub, or offline the cache. Throws HubError.
    Snapshot(const HubName &name, const std::stop_token &stop);

    const std::string &commit() const { return m_commit; }
    /// Null when it is absent.
    const Member *file(const std::string &path) const;
    /// The names in it; null when it is absent. The top is the empty path.
    const std::set<std::string> *folder(const std::string &path) const;

    /// Where the cache has it, or empty. Offline, throws HubError instead.
    std::string copyOf(const Member &file) const;
    void read(const Member &file, std::int64_t offset, std::span<char> out,
              const std::stop_token &stop) const;

private:
    void add(const HubEntry &entry);

    HubClient m_client;
    HubCache m_cache;
    std::string m_commit;
    std::map<std::string, Member> m_files;
    std::map<std::string, std::set<std::string>> m_folders;
};

/// What an hf:// path leads to.
struct HubPlace {
    std::shared_ptr<const Snapshot> snapshot;
    /// Both are null when the commit has nothing there.
    const Snapshot::Member *file = nullptr;
    const std::set<std::string> *folder = nullptr;
    /// Inside the repository.
    std::string path;
};

/// A revision stays pinned to its commit for as long as a HubPlace or a HubScope holds the snapshot.
/// Throws HubError.
HubPlace findOnHub(std::string_view path);

} // namespace tensorgraft
