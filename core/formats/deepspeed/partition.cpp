#include "core/formats/deepspeed/partition.h"

#include "core/formats/pytorch/graph.h"

#include <algorithm>

namespace tensorgraft::deepspeed {
namespace {

/// More than this is no padding, but the rest of a storage that others share.
constexpr std::int64_t longestPadding = 1 << 16;

class Run final : public Tensor {
public:
    Run(std::shared_ptr<const Partition> partition, std::int64_t start, std::int64_t count)
        : Tensor(partition->values().dtype(), {count}), m_partition(std::move(partition)), m_start(start)
    {
    }

    std::optional<FileRange> fileRange(std::int64_t first, std::int64_t count) const override
    {
        return m_partition->values().fileRange(m_start + first, count);
    }
    bool hasData() const override { return m_partition->values().hasData(); }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        m_partition->readPaddingOnce(context);
        m_partition->values().read(m_start + first, count, out, context);
    }

    std::shared_ptr<const Partition> m_partition;
    std::int64_t m_start;
};

TensorPtr storedFor(const Node &node)
{
    const auto *origin = dynamic_cast<const pytorch::Origin *>(node.native.get());
    if (!origin || origin->object->called() != "torch._utils._rebuild_tensor_v2" ||
        origin->object->argument(1).asInteger() != 0)
        return node.tensor;
    return pytorch::elementsOf(*origin->graph->storages.at(&origin->object->argument(0)),
                               node.tensor->dtype());
}

} // namespace

Partition::Partition(const Node &node) : m_values(node.tensor)
{
    if (!m_values || !hasWholeBytes(m_values->dtype()))
        throw Error(
            "a partition of its weights is no tensor of numbers; they may have been offloaded to NVMe");
    m_stored = storedFor(node);
}

TensorPtr Partition::take(std::int64_t count)
{
    if (count > left())
        throw Error("a partition is shorter than its parameters need, so the files are not of one save");
    m_next += count;
    return std::make_shared<Run>(shared_from_this(), m_next - count, count);
}

void Partition::skip(std::int64_t count)
{
    count = std::min(count, left());
    if (count > 0)
        m_skipped.emplace_back(m_next, count);
    m_next += count;
}

void Partition::readPaddingOnce(const Context &context) const
{
    if (m_isPaddingRead.exchange(true))
        return;
    for (const auto &[start, length] : m_skipped)
        m_values->read(start, std::min(length, longestPadding), context);
    if (const std::int64_t rest = m_stored->count() - m_next; rest > 0 && rest <= longestPadding)
        m_stored->read(m_next, rest, context);
}

} // namespace tensorgraft::deepspeed
