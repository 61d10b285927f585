#include "core/base/key_index.h"

#include <xxhash.h>

#include <bit>
#include <utility>

namespace tensorgraft {

std::uint32_t KeyIndex::hashOf(std::string_view key)
{
    return static_cast<std::uint32_t>(XXH3_64bits(key.data(), key.size()));
}

void KeyIndex::resize(std::size_t count)
{
    const std::vector<Slot> old = std::exchange(m_slots, std::vector<Slot>(std::bit_ceil(2 * count)));
    const std::size_t mask = m_slots.size() - 1;
    for (const Slot &slot : old) {
        if (slot.isEmpty())
            continue;
        std::size_t at = slot.hash & mask;
        while (!m_slots[at].isEmpty())
            at = (at + 1) & mask;
        m_slots[at] = slot;
    }
}

} // namespace tensorgraft
