#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

namespace tensorgraft {

/// Keeps alive what was used last, within a budget; its makers hold only weak pointers. Thread-safe.
class Recent {
public:
    /// The `fewest` newest stay whatever their size.
    Recent(std::int64_t budgetBytes, std::size_t fewest) : m_budgetBytes(budgetBytes), m_fewest(fewest) {}

    void use(const std::shared_ptr<const void> &item, std::int64_t bytes);
    void forget(const std::shared_ptr<const void> &item);
    void keepOneMore();

private:
    struct Entry {
        std::shared_ptr<const void> item;
        std::int64_t bytes;
    };

    std::mutex m_mutex;
    std::list<Entry> m_newestFirst;
    std::unordered_map<const void *, std::list<Entry>::iterator> m_places;
    std::int64_t m_bytes = 0;
    std::int64_t m_budgetBytes;
    std::size_t m_fewest;
};

} // namespace tensorgraft
