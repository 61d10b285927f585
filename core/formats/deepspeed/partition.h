#pragma once

#include "core/checkpoint/node.h"

#include <atomic>

namespace tensorgraft::deepspeed {

/// One rank's flat buffer, which is handed out in order. Its checksum is tested only once all of it has been
/// read, so the first read of any run also reads the padding between them.
class Partition : public std::enable_shared_from_this<Partition> {
public:
    /// Throws Error unless the node is a tensor.
    explicit Partition(const Node &node);

    std::int64_t count() const { return m_values->count(); }
    std::int64_t left() const { return count() - m_next; }

    /// The next `count` elements, on one axis. Throws Error when there are fewer.
    TensorPtr take(std::int64_t count);
    /// Passes over padding, as far as there is any.
    void skip(std::int64_t count);

    const Tensor &values() const { return *m_values; }
    void readPaddingOnce(const Context &context) const;

private:
    TensorPtr m_values;
    /// The same, with any padding that the file stores behind them.
    TensorPtr m_stored;
    std::int64_t m_next = 0;
    /// Starts and lengths.
    std::vector<std::pair<std::int64_t, std::int64_t>> m_skipped;
    mutable std::atomic<bool> m_isPaddingRead = false;
};

using Partitions = std::vector<std::shared_ptr<Partition>>;

} // namespace tensorgraft::deepspeed
