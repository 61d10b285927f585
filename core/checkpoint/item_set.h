#pragma once

#include "core/checkpoint/root.h"

namespace tensorgraft {

/// Some items of one checkpoint, a bit for each. Null is never in it.
class ItemSet {
public:
    explicit ItemSet(const Rooted &side)
        : m_first(side.checkpoint()->items().data()), m_has(side.checkpoint()->items().size())
    {
    }

    bool contains(const Item *item) const { return item && m_has.at(item - m_first); }

    /// Whether it is new to the set.
    bool insert(const Item *item)
    {
        if (!item || contains(item))
            return false;
        m_has[item - m_first] = true;
        return true;
    }

private:
    const Item *m_first;
    std::vector<bool> m_has;
};

} // namespace tensorgraft
