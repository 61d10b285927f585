#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace tensorgraft {

/// Bytes that are not zeroed first, aligned for any dtype.
class Buffer {
public:
    Buffer() = default;
    explicit Buffer(std::int64_t size) : m_data(new std::byte[static_cast<std::size_t>(size)]), m_size(size)
    {
    }

    std::byte *data() { return m_data.get(); }
    const std::byte *data() const { return m_data.get(); }
    std::int64_t size() const { return m_size; }

    template <typename Element>
    std::span<Element> as()
    {
        return {reinterpret_cast<Element *>(data()), static_cast<std::size_t>(m_size) / sizeof(Element)};
    }
    template <typename Element>
    std::span<const Element> as() const
    {
        return {reinterpret_cast<const Element *>(data()),
                static_cast<std::size_t>(m_size) / sizeof(Element)};
    }

private:
    std::unique_ptr<std::byte[]> m_data;
    std::int64_t m_size = 0;
};

} // namespace tensorgraft
