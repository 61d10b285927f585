#include "core/storage/snapshot.h"

#include "core/base/text.h"
#include "core/storage/hub_error.h"
#include "core/storage/hub_scope.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

std::shared_ptr<const Snapshot> pinned(const HubName &name)
{
    static std::mutex mutex;
    static auto &pins = *new std::map<std::string, std::weak_ptr<const Snapshot>>;
    std::unique_lock lock(mutex);
    std::weak_ptr<const Snapshot> &pin = pins[name.shown()];
    if (auto known = pin.lock())
        return known;
    // Whoever waited for the lock could not be cancelled.
    lock.unlock();
    auto made = std::make_shared<const Snapshot>(name, HubScope::stopToken());
    lock.lock();
    if (auto earlier = pin.lock())
        return earlier;
    pin = made;
    return made;
}

} // namespace

Snapshot::Snapshot(const HubName &name, const std::stop_token &stop)
    : m_client(name, HubSettings::fromEnvironment()), m_cache(name, m_client.settings().cacheFolder)
{
    const bool isOffline = m_client.settings().isOffline;
    m_commit = isOffline ? m_cache.findCommit() : m_client.findCommit(stop);
    m_folders.try_emplace("");
    for (const HubEntry &entry : isOffline ? m_cache.listFiles(m_commit) : m_client.listFiles(m_commit, stop))
        add(entry);
}

void Snapshot::add(const HubEntry &entry)
{
    const std::string &path = entry.path;
    const auto impossible = [&] {
        return HubError(m_client.name().shown(),
                        fmt::format("its listing has the entry '{}', which no repository can hold",
                                    printable(path.substr(0, 200))));
    };
    // These names become those of an output's files.
    if (!isPlainPath(path) || entry.size < 0 || m_folders.contains(path) || m_files.contains(path))
        throw impossible();
    std::string above;
    for (const std::string &name : splitText(path, '/')) {
        if (m_files.contains(above))
            throw impossible();
        m_folders[above].insert(name);
        above.append(above.empty() ? "" : "/").append(name);
    }
    m_files.try_emplace(path, entry);
}

const Snapshot::Member *Snapshot::file(const std::string &path) const
{
    const auto found = m_files.find(path);
    return found == m_files.end() ? nullptr : &found->second;
}

const std::set<std::string> *Snapshot::folder(const std::string &path) const
{
    const auto found = m_folders.find(path);
    return found == m_folders.end() ? nullptr : &found->second;
}

std::string Snapshot::copyOf(const Member &file) const
{
    std::string copy = m_cache.copyOf(m_commit, file.entry);
    if (copy.empty() && m_client.settings().isOffline)
        throw HubError(m_client.name().shown() + '/' + file.entry.path,
                       "HF_HUB_OFFLINE is set, and the cache does not have this file");
    return copy;
}

void Snapshot::read(const Member &file, std::int64_t offset, std::span<char> out,
                    const std::stop_token &stop) const
{
    file.reader.read(
        offset, out,
        [&](std::int64_t first, std::span<char> bytes) {
            m_client.download(m_commit, file.entry, first, bytes, stop);
        },
        stop);
}

HubPlace findOnHub(std::string_view path)
{
    const HubName name = parseHubName(path);
    const std::shared_ptr<const Snapshot> snapshot = pinned(name);
    HubScope::hold(snapshot);
    if (!name.path)
        return {snapshot};
    return {snapshot, snapshot->file(*name.path), snapshot->folder(*name.path), *name.path};
}

} // namespace tensorgraft
