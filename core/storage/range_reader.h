#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <stop_token>

namespace tensorgraft {

/// Turns the reads of a file into few requests. Large ones go straight through. Small ones are kept, in
/// 48 MiB for all files together, and fetch further ahead the longer they follow each other. Thread-safe.
class RangeReader {
public:
    using Fetch = std::function<void(std::int64_t offset, std::span<char> out)>;

    explicit RangeReader(std::int64_t size) : m_size(size) {}
    RangeReader(const RangeReader &) = delete;
    RangeReader &operator=(const RangeReader &) = delete;
    ~RangeReader();

    /// The range must lie inside the file. Waits for what another thread is fetching, until `stop`.
    void read(std::int64_t offset, std::span<char> out, const Fetch &fetch,
              const std::stop_token &stop) const;
    bool holds(std::int64_t offset) const;

private:
    std::int64_t m_size;
};

} // namespace tensorgraft
