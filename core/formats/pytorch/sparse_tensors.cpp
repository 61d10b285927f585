// Every sparse layout is a list of runs: stretches of equal length, one after another in the values, each of
// which lies somewhere in the dense tensor.

#include "core/base/checked.h"
#include "core/formats/pytorch/encoded_tensors.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <mutex>

namespace tensorgraft::pytorch {
namespace {

/// A run's place in the dense tensor and in the values, both counted in runs.
using Run = std::pair<std::int64_t, std::int64_t>;
using RunFinder = std::function<std::vector<Run>(const Context &)>;

DType realPartOf(DType dtype)
{
    return dtype == DType::Complex32    ? DType::Float16
           : dtype == DType::Complex64  ? DType::Float32
           : dtype == DType::Complex128 ? DType::Float64
                                        : dtype;
}

/// An uncoalesced tensor has several values for one position, which count as their sum.
void addElement(std::byte *sum, const std::byte *term, DType dtype)
{
    const DType part = realPartOf(dtype);
    const std::int64_t width = elementBytes(dtype);
    if (isFloating(part)) {
        for (std::int64_t at = 0; at < width; at += elementBytes(part)) {
            double a = 0;
            double b = 0;
            castElements(sum + at, part, reinterpret_cast<std::byte *>(&a), DType::Float64, 1);
            castElements(term + at, part, reinterpret_cast<std::byte *>(&b), DType::Float64, 1);
            a += b;
            castElements(reinterpret_cast<std::byte *>(&a), DType::Float64, sum + at, part, 1);
        }
        return;
    }
    std::uint64_t a = 0;
    std::uint64_t b = 0;
    std::memcpy(&a, sum, width);
    std::memcpy(&b, term, width);
    a = dtype == DType::Bool ? a | b : a + b;
    std::memcpy(sum, &a, width);
}

class SparseTensor final : public Tensor {
public:
    SparseTensor(std::string layout, TensorPtr values, const Shape &shape, std::int64_t runLength,
                 RunFinder findRuns)
        : Tensor(values->dtype(), shape), m_layout(std::move(layout)), m_values(std::move(values)),
          m_runLength(runLength), m_findRuns(std::move(findRuns))
    {
    }

    bool hasData() const override { return m_values->hasData(); }
    std::string storedAs() const override { return "sparse " + m_layout; }

private:
    const std::vector<Run> &runs(const Context &context) const
    {
        const std::scoped_lock lock(m_mutex);
        if (!m_runs) {
            m_runs = m_findRuns(context);
            std::ranges::sort(*m_runs);
        }
        return *m_runs;
    }

    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        const std::int64_t width = elementBytes(dtype());
        std::memset(out, 0, count * width);
        const std::vector<Run> &all = runs(context);
        const auto begin = std::ranges::lower_bound(all, Run(first / m_runLength, 0));
        // Runs are often single elements, so values are fetched ahead.
        constexpr std::int64_t ahead = 256;
        Buffer values;
        std::int64_t valuesStart = 0;
        for (auto run = begin; run != all.end() && run->first * m_runLength < first + count; ++run) {
            const std::int64_t from = std::max(first, run->first * m_runLength);
            const std::int64_t length = std::min(first + count, (run->first + 1) * m_runLength) - from;
            const std::int64_t source = from + (run->second - run->first) * m_runLength;
            if (!fitsWithin(source - valuesStart, length, values.size() / width)) {
                valuesStart = source;
                values = m_values->read(source, std::min(std::max(length, ahead), m_values->count() - source),
                                        context);
            }
            const std::byte *in = values.data() + (source - valuesStart) * width;
            std::byte *to = out + (from - first) * width;
            if (run == begin || run->first != (run - 1)->first) {
                std::memcpy(to, in, length * width);
                continue;
            }
            for (std::int64_t at = 0; at < length * width; at += width)
                addElement(to + at, in + at, dtype());
        }
    }

    std::string m_layout;
    TensorPtr m_values;
    std::int64_t m_runLength;
    RunFinder m_findRuns;
    mutable std::mutex m_mutex;
    mutable std::optional<std::vector<Run>> m_runs;
};

void require(bool holds)
{
    if (!holds)
        throw Error("the indices and values of a sparse tensor do not fit its shape");
}

void requireFew(std::int64_t entries, std::int64_t maxEntries)
{
    if (entries > maxEntries)
        throw Error(fmt::format("a sparse tensor claims {} indices, more than the file can hold", entries));
}

Buffer readIndices(const TensorPtr &indices, const Context &context)
{
    return cast(indices, DType::Int64)->readAll(context);
}

/// The sizes of a compressed layout. CSR and CSC have blocks of one element.
struct Compressed {
    bool byColumn = false;
    std::int64_t batches = 0;
    std::int64_t entriesPerBatch = 0;
    std::int64_t blockRows = 0;
    std::int64_t blockColumns = 0;
    std::int64_t blockHeight = 1;

    std::int64_t lines() const { return byColumn ? blockColumns : blockRows; }

    std::vector<Run> runs(std::span<const std::int64_t> starts, std::span<const std::int64_t> positions) const
    {
        std::vector<Run> found;
        for (std::int64_t batch = 0; batch < batches; ++batch) {
            for (std::int64_t line = 0; line < lines(); ++line) {
                const std::int64_t begin = starts[batch * (lines() + 1) + line];
                const std::int64_t end = starts[batch * (lines() + 1) + line + 1];
                require(begin >= 0 && begin <= end && end <= entriesPerBatch);
                for (std::int64_t i = batch * entriesPerBatch + begin; i < batch * entriesPerBatch + end; ++i)
                    addBlock(found, batch, byColumn ? positions[i] : line, byColumn ? line : positions[i], i);
            }
        }
        return found;
    }

    void addBlock(std::vector<Run> &found, std::int64_t batch, std::int64_t row, std::int64_t column,
                  std::int64_t entry) const
    {
        require(fitsWithin(row, 1, blockRows) && fitsWithin(column, 1, blockColumns));
        for (std::int64_t y = 0; y < blockHeight; ++y) {
            found.emplace_back(((batch * blockRows + row) * blockHeight + y) * blockColumns + column,
                               entry * blockHeight + y);
        }
    }
};

} // namespace

TensorPtr sparseCoordinates(TensorPtr indices, TensorPtr values, const Shape &shape, std::int64_t maxEntries)
{
    elementCount(shape);
    require(isInteger(indices->dtype()) && indices->rank() == 2 && indices->shape()[0] <= std::ssize(shape));
    const std::int64_t axes = indices->shape()[0];
    const std::int64_t entries = indices->shape()[1];
    Shape expected(shape.begin() + axes, shape.end());
    const std::int64_t runLength = elementCount(expected);
    expected.insert(expected.begin(), entries);
    require(values->shape() == expected);
    requireFew(std::max(indices->count(), entries), maxEntries);

    RunFinder findRuns = [indices = std::move(indices), shape, axes, entries](const Context &context) {
        const Buffer buffer = readIndices(indices, context);
        std::vector<Run> runs;
        runs.reserve(entries);
        for (std::int64_t entry = 0; entry < entries; ++entry) {
            std::int64_t position = 0;
            for (std::int64_t axis = 0; axis < axes; ++axis) {
                const std::int64_t index = buffer.as<std::int64_t>()[axis * entries + entry];
                require(fitsWithin(index, 1, shape[axis]));
                position = position * shape[axis] + index;
            }
            runs.emplace_back(position, entry);
        }
        return runs;
    };
    return std::make_shared<SparseTensor>("COO", std::move(values), shape, runLength, std::move(findRuns));
}

TensorPtr sparseCompressed(std::string_view layout, TensorPtr compressed, TensorPtr plain, TensorPtr values,
                           const Shape &shape, std::int64_t maxEntries)
{
    const bool hasBlocks = layout == "torch.sparse_bsr" || layout == "torch.sparse_bsc";
    if (!hasBlocks && layout != "torch.sparse_csr" && layout != "torch.sparse_csc")
        throw Error(fmt::format("the sparse layout '{}' is unknown", layout));
    elementCount(shape);
    const std::size_t columnAxis = plain->rank();
    require(isInteger(compressed->dtype()) && isInteger(plain->dtype()) && columnAxis > 0 &&
            columnAxis < shape.size() && values->rank() >= columnAxis + (hasBlocks ? 2 : 0));
    const std::int64_t height = hasBlocks ? values->shape()[columnAxis] : 1;
    const std::int64_t width = hasBlocks ? values->shape()[columnAxis + 1] : 1;
    require(height > 0 && width > 0 && shape[columnAxis - 1] % height == 0 && shape[columnAxis] % width == 0);
    const Compressed sizes{.byColumn = layout.ends_with('c'),
                           .batches = elementCount(shape, 0, columnAxis - 1),
                           .entriesPerBatch = plain->shape().back(),
                           .blockRows = shape[columnAxis - 1] / height,
                           .blockColumns = shape[columnAxis] / width,
                           .blockHeight = height};
    const std::int64_t runLength = width * elementCount(shape, columnAxis + 1, shape.size());
    const std::int64_t runCount = checkedMultiply(plain->count(), height);
    require(compressed->count() == sizes.batches * (sizes.lines() + 1) &&
            plain->count() == checkedMultiply(sizes.batches, sizes.entriesPerBatch) &&
            values->count() == checkedMultiply(runCount, runLength));
    requireFew(std::max(compressed->count(), runCount), maxEntries);

    RunFinder findRuns = [compressed = std::move(compressed), plain = std::move(plain),
                          sizes](const Context &context) {
        const Buffer starts = readIndices(compressed, context);
        const Buffer positions = readIndices(plain, context);
        return sizes.runs(starts.as<std::int64_t>(), positions.as<std::int64_t>());
    };
    return std::make_shared<SparseTensor>(
        fmt::format("{}S{}", hasBlocks ? 'B' : 'C', sizes.byColumn ? 'C' : 'R'), std::move(values), shape,
        runLength, std::move(findRuns));
}

} // namespace tensorgraft::pytorch
