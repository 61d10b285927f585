#include "core/base/block_cache.h"

#include <limits>
#include <list>
#include <map>
#include <mutex>

namespace tensorgraft {
namespace {

constexpr std::int64_t budget = std::int64_t{64} << 20;
/// Charged for each block, so that very many tiny ones stay within the budget too.
constexpr std::int64_t bookkeepingBytes = 256;

using Key = std::pair<const BlockCache *, std::int64_t>;

struct Slot {
    std::mutex making;
    std::shared_ptr<const Buffer> block;
};

struct Store {
    struct Entry {
        std::shared_ptr<Slot> slot;
        std::list<Key>::iterator age;
        std::int64_t bytes = 0;
    };
    using Entries = std::map<Key, Entry>;

    std::mutex mutex;
    Entries entries;
    std::list<Key> oldestFirst;
    std::int64_t bytes = 0;

    Entry &touch(const Key &key)
    {
        const auto [found, isNew] = entries.try_emplace(key);
        Entry &entry = found->second;
        if (isNew)
            entry = {std::make_shared<Slot>(), oldestFirst.insert(oldestFirst.end(), key)};
        oldestFirst.splice(oldestFirst.end(), oldestFirst, entry.age);
        return entry;
    }

    Entries::iterator erase(Entries::iterator entry)
    {
        bytes -= entry->second.bytes;
        oldestFirst.erase(entry->second.age);
        return entries.erase(entry);
    }
};

Store &store()
{
    // Never destroyed: tensors in static storage may outlive any other static.
    static auto *const instance = new Store;
    return *instance;
}

} // namespace

BlockCache::~BlockCache()
{
    Store &all = store();
    const std::scoped_lock lock(all.mutex);
    auto entry = all.entries.lower_bound({this, std::numeric_limits<std::int64_t>::min()});
    while (entry != all.entries.end() && entry->first.first == this)
        entry = all.erase(entry);
}

std::shared_ptr<const Buffer> BlockCache::get(std::int64_t index, const std::function<Buffer()> &make) const
{
    Store &all = store();
    std::unique_lock lock(all.mutex);
    const std::shared_ptr<Slot> slot = all.touch({this, index}).slot;
    lock.unlock();

    const std::scoped_lock making(slot->making);
    if (slot->block)
        return slot->block;
    slot->block = std::make_shared<const Buffer>(make());

    lock.lock();
    Store::Entry &entry = all.touch({this, index});
    entry.slot = slot;
    all.bytes -= entry.bytes;
    entry.bytes = slot->block->size() + bookkeepingBytes;
    all.bytes += entry.bytes;
    while (all.bytes > budget && all.entries.size() > 1)
        all.erase(all.entries.find(all.oldestFirst.front()));
    return slot->block;
}

} // namespace tensorgraft
