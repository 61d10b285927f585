#include "core/tensor/recent.h"

namespace tensorgraft {

void Recent::use(const std::shared_ptr<const void> &item, std::int64_t bytes)
{
    // Destroyed after the lock is released, since an item may hold others.
    std::list<Entry> dropped;
    const std::scoped_lock lock(m_mutex);
    const auto [place, isNew] = m_places.try_emplace(item.get());
    if (!isNew) {
        m_newestFirst.splice(m_newestFirst.begin(), m_newestFirst, place->second);
        return;
    }
    place->second = m_newestFirst.insert(m_newestFirst.begin(), {item, bytes});
    m_bytes += bytes;
    while (m_bytes > m_budgetBytes && m_newestFirst.size() > m_fewest) {
        m_bytes -= m_newestFirst.back().bytes;
        m_places.erase(m_newestFirst.back().item.get());
        dropped.splice(dropped.end(), m_newestFirst, std::prev(m_newestFirst.end()));
    }
}

void Recent::forget(const std::shared_ptr<const void> &item)
{
    const std::scoped_lock lock(m_mutex);
    if (const auto place = m_places.extract(item.get())) {
        m_bytes -= place.mapped()->bytes;
        m_newestFirst.erase(place.mapped());
    }
}

void Recent::keepOneMore()
{
    const std::scoped_lock lock(m_mutex);
    // Each may hold a file open, beyond the budget.
    constexpr std::size_t mostKept = 16;
    if (m_fewest < mostKept)
        ++m_fewest;
}

} // namespace tensorgraft
