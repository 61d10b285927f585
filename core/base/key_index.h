#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace tensorgraft {

/// Finds, by key, the entries of an array that only grows. It holds no keys, and eight bytes a slot keep
/// an index of a million in the processor's cache, where a hash map misses it several times a lookup.
class KeyIndex {
public:
    KeyIndex() : KeyIndex(0) {}
    explicit KeyIndex(std::size_t expectedCount) { resize(expectedCount); }

    /// The entry that has the key, or null.
    template <typename Entry, typename KeyOf>
    const Entry *find(std::string_view key, const std::vector<Entry> &entries, KeyOf keyOf) const
    {
        const Slot &slot = m_slots[probe(key, hashOf(key), entries, keyOf)];
        return slot.isEmpty() ? nullptr : &entries[slot.position];
    }

    /// Notes that the key is, or is about to be, at `position`. Where an entry has it already, returns
    /// that entry and notes nothing.
    template <typename Entry, typename KeyOf>
    const Entry *add(std::string_view key, std::size_t position, const std::vector<Entry> &entries,
                     KeyOf keyOf)
    {
        if (2 * (m_count + 1) > m_slots.size())
            resize(m_count + 1);
        const std::uint32_t hash = hashOf(key);
        Slot &slot = m_slots[probe(key, hash, entries, keyOf)];
        if (!slot.isEmpty())
            return &entries[slot.position];
        slot = {hash, static_cast<std::uint32_t>(position)};
        ++m_count;
        return nullptr;
    }

private:
    struct Slot {
        std::uint32_t hash = 0;
        std::uint32_t position = UINT32_MAX;

        bool isEmpty() const { return position == UINT32_MAX; }
    };

    static std::uint32_t hashOf(std::string_view key);
    void resize(std::size_t count);

    /// The key's slot, or the empty one where it would go.
    template <typename Entry, typename KeyOf>
    std::size_t probe(std::string_view key, std::uint32_t hash, const std::vector<Entry> &entries,
                      KeyOf keyOf) const
    {
        for (std::size_t at = hash;; ++at) {
            at &= m_slots.size() - 1;
            const Slot &slot = m_slots[at];
            if (slot.isEmpty() || (slot.hash == hash && std::invoke(keyOf, entries[slot.position]) == key))
                return at;
        }
    }

    /// A power of two of them, at most half in use.
    std::vector<Slot> m_slots;
    std::size_t m_count = 0;
};

} // namespace tensorgraft
