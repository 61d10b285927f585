// The axes, and then those of a block, are walked in a stated order. Each is a level of a tree whose leaves
// are the values. A dense level has all its children. A compressed one lists, for each node above it, a
// segment of the indices that are present.

#include "core/formats/tflite/sparse.h"

#include "core/base/checked.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"

#include <cstring>
#include <mutex>

namespace tensorgraft::tflite {
namespace {

enum SparsityField : std::uint8_t { TraversalOrder, BlockMap, Dimensions };
enum DimensionField : std::uint8_t { IsCompressed, DenseSize, SegmentsType, Segments, IndicesType, Indices };

constexpr std::int64_t maxElements = std::int64_t{1} << 32;

void require(bool holds)
{
    if (!holds)
        throw Error("the indices of a sparse tensor do not fit its shape and its values");
}

struct SparseLevel {
    /// An element's index here is its position / stride % size.
    std::int64_t stride = 1;
    std::int64_t size = 1;
    /// Null for a dense level.
    TensorPtr segments;
    TensorPtr indices;
};

class DensifiedTensor final : public Tensor {
public:
    DensifiedTensor(TensorPtr values, Shape shape, std::vector<SparseLevel> levels)
        : Tensor(values->dtype(), std::move(shape)), m_values(std::move(values)), m_levels(std::move(levels))
    {
    }

    std::string storedAs() const override { return "sparse"; }

private:
    struct Loaded {
        Buffer values;
        /// For each level.
        std::vector<Buffer> segments;
        std::vector<Buffer> indices;
    };

    std::shared_ptr<const Loaded> load(const Context &context) const
    {
        auto loaded = std::make_shared<Loaded>(Loaded{m_values->readAll(context)});
        for (const SparseLevel &level : m_levels) {
            const auto read = [&](const TensorPtr &numbers) {
                return numbers ? cast(numbers, DType::Int32)->readAll(context) : Buffer();
            };
            const auto segments = loaded->segments.emplace_back(read(level.segments)).as<std::int32_t>();
            const auto indices = loaded->indices.emplace_back(read(level.indices)).as<std::int32_t>();
            if (!level.segments)
                continue;
            require(segments.front() == 0 && segments.back() == std::ssize(indices) &&
                    std::ranges::is_sorted(segments));
            for (std::size_t node = 0; node + 1 < segments.size(); ++node) {
                for (std::int32_t i = segments[node]; i < segments[node + 1]; ++i)
                    require(indices[i] > (i == segments[node] ? -1 : indices[i - 1]) &&
                            indices[i] < level.size);
            }
        }
        return loaded;
    }

    std::optional<std::int64_t> valueAt(const Loaded &loaded, std::int64_t position) const
    {
        std::int64_t node = 0;
        for (std::size_t i = 0; i < m_levels.size(); ++i) {
            const std::int64_t index = position / m_levels[i].stride % m_levels[i].size;
            if (!m_levels[i].segments) {
                node = node * m_levels[i].size + index;
                continue;
            }
            const auto segments = loaded.segments[i].as<std::int32_t>();
            const std::int32_t *indices = loaded.indices[i].as<std::int32_t>().data();
            const std::int32_t *end = indices + segments[node + 1];
            const std::int32_t *found = std::lower_bound(indices + segments[node], end, index);
            if (found == end || *found != index)
                return std::nullopt;
            node = found - indices;
        }
        return node;
    }

    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        std::unique_lock lock(m_mutex);
        const std::shared_ptr<const Loaded> loaded = m_loaded ? m_loaded : load(context);
        // Kept until the end is read.
        m_loaded = first + count == this->count() ? nullptr : loaded;
        lock.unlock();
        const std::int64_t width = elementBytes(dtype());
        std::memset(out, 0, count * width);
        for (std::int64_t i = 0; i < count; ++i) {
            if (const std::optional<std::int64_t> value = valueAt(*loaded, first + i))
                std::memcpy(out + i * width, loaded->values.data() + *value * width, width);
        }
    }

    TensorPtr m_values;
    std::vector<SparseLevel> m_levels;
    mutable std::mutex m_mutex;
    mutable std::shared_ptr<const Loaded> m_loaded;
};

/// A union of vectors, whose type is in the field before it.
TensorPtr indexVector(const Table &dimension, int field, const ByteSourcePtr &file)
{
    constexpr std::array dtypes = {DType::Int32, DType::UInt16, DType::UInt8};
    const std::size_t type = dimension.number<std::uint8_t>(field - 1);
    const std::optional<Table> holder = dimension.table(field);
    if (!holder || type == 0 || type > dtypes.size())
        throw Error("a sparse tensor lacks its indices");
    const Extent numbers = holder->vector(0, elementBytes(dtypes[type - 1]));
    return rawTensor(file, numbers.offset, dtypes[type - 1], {numbers.count}, "a sparse tensor's indices");
}

} // namespace

TensorPtr densified(TensorPtr values, Shape shape, const Table &sparsity, const ByteSourcePtr &file)
{
    if (elementCount(shape) > maxElements)
        throw Error("a sparse tensor is over the limit of 2^32 elements");
    const std::vector<std::int64_t> order = sparsity.integers(TraversalOrder, 2 * maxRank);
    const std::vector<std::int64_t> blocked = sparsity.integers(BlockMap, maxRank);
    const Extent dimensions = sparsity.vector(Dimensions);
    const auto levelOf = [&](std::size_t axis) {
        return sparsity.element(dimensions, std::ranges::find(order, std::int64_t(axis)) - order.begin());
    };
    require(order.size() == shape.size() + blocked.size() && std::ssize(order) == dimensions.count);

    // The axes, and after them those of a block.
    std::vector<SparseLevel> axes;
    const Strides strides = rowMajorStrides(shape);
    axes.reserve(order.size());
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        axes.push_back({strides[axis], shape[axis]});
    for (const std::int64_t axis : blocked) {
        const std::int64_t size = levelOf(axes.size()).number<std::int32_t>(DenseSize);
        require(fitsWithin(axis, 1, std::ssize(shape)) && size > 0 && axes[axis].size % size == 0);
        axes.push_back({axes[axis].stride, size});
        axes[axis] = {checkedMultiply(axes[axis].stride, size), axes[axis].size / size};
    }
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
        if (const Table dimension = levelOf(axis); dimension.number<std::uint8_t>(IsCompressed) != 0) {
            axes[axis].segments = indexVector(dimension, Segments, file);
            axes[axis].indices = indexVector(dimension, Indices, file);
        }
    }

    std::vector<SparseLevel> levels;
    std::int64_t nodes = 1;
    for (const std::int64_t axis : order) {
        const SparseLevel &level = levels.emplace_back(axes[axis]);
        require(!level.segments || level.segments->count() == nodes + 1);
        nodes = level.segments ? level.indices->count() : checkedMultiply(nodes, level.size);
    }
    require(nodes == values->count());
    return std::make_shared<DensifiedTensor>(std::move(values), std::move(shape), std::move(levels));
}

} // namespace tensorgraft::tflite
