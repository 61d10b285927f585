#include "core/compute/torch/lazy_tensor.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/zeros.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/accumulate.h>

#include <atomic>

namespace tensorgraft::compute {
namespace {

/// Small enough to stay in the cache between being read and being multiplied.
constexpr std::int64_t productBlockBytes = std::int64_t{4} << 20;
/// The least that is worth a thread.
constexpr std::int64_t pieceBytes = 256 << 10;
/// Smaller matrices are multiplied whole, and so give eager torch's very bits.
constexpr std::int64_t largestWholeBytes = std::int64_t{16} << 20;

std::byte *bytesOf(const at::Tensor &tensor)
{
    return static_cast<std::byte *>(tensor.mutable_data_ptr());
}

std::int64_t countFrom(const Shape &shape, std::size_t axis)
{
    return c10::multiply_integers(at::IntArrayRef(shape).slice(axis));
}

} // namespace

LazyTensor::LazyTensor(DType dtype, Shape shape, ElementReader reader)
    : m_dtype(dtype), m_shape(std::move(shape)), m_reader(std::make_shared<ElementReader>(std::move(reader)))
{
}

std::int64_t LazyTensor::count() const
{
    return countFrom(m_shape, 0);
}

std::int64_t LazyTensor::elementSize() const
{
    return static_cast<std::int64_t>(c10::elementSize(scalarTypeOf(m_dtype)));
}

LazyTensor LazyTensor::transposed() const
{
    LazyTensor result = *this;
    std::swap(result.m_shape[0], result.m_shape[1]);
    result.m_isTransposed = !m_isTransposed;
    return result;
}

LazyTensor LazyTensor::part(std::int64_t first, Shape shape) const
{
    LazyTensor result = *this;
    result.m_first += first;
    result.m_shape = std::move(shape);
    return result;
}

LazyTensor LazyTensor::joined(std::vector<LazyTensor> parts, std::size_t axis)
{
    Shape shape = parts.front().m_shape;
    shape[axis] = 0;
    // Each part has one run in each stretch of the result.
    std::vector<std::int64_t> starts = {0};
    for (const LazyTensor &part : parts) {
        shape[axis] += part.m_shape[axis];
        starts.push_back(starts.back() + countFrom(part.m_shape, axis));
    }
    const DType dtype = parts.front().m_dtype;
    return {dtype, shape,
            [parts = std::move(parts), starts](std::int64_t first, std::int64_t count, std::byte *out) {
                while (count > 0) {
                    const std::int64_t within = first % starts.back();
                    const auto index = std::ranges::upper_bound(starts, within) - starts.begin() - 1;
                    const LazyTensor &part = parts[index];
                    const std::int64_t run = starts[index + 1] - starts[index];
                    const std::int64_t length = std::min(count, starts[index + 1] - within);
                    (*part.m_reader)(part.m_first + first / starts.back() * run + within - starts[index],
                                     length, out);
                    first += length;
                    count -= length;
                    out += length * part.elementSize();
                }
            }};
}

void LazyTensor::read(std::int64_t first, const at::Tensor &out, Threads threads) const
{
    const std::int64_t step = pieceBytes / elementSize();
    const std::int64_t count = out.numel();
    std::byte *bytes = bytesOf(out);
    const auto readPieces = [&](std::int64_t begin, std::int64_t end) {
        (*m_reader)(m_first + first + begin * step, std::min(end * step, count) - begin * step,
                    bytes + begin * step * elementSize());
    };
    const std::int64_t pieces = (count + step - 1) / step;
    if (pieces > 0)
        at::parallel_for(0, pieces, threads == Threads::All ? 1 : pieces, readPieces);
}

at::Tensor LazyTensor::whole(at::Device device, Threads threads) const
{
    if (m_isTransposed)
        return transposed().whole(device, threads).t();
    const at::Tensor tensor = at::empty(m_shape, scalarTypeOf(m_dtype));
    read(0, tensor, threads);
    return tensor.to(device);
}

LazyTensor LazyTensor::rows(const at::Tensor &indices, bool countsFromEnd) const
{
    const at::Tensor wanted = indices.to(at::kCPU, at::kLong).contiguous();
    Shape rows = at::IntArrayRef(wanted.const_data_ptr<std::int64_t>(), wanted.numel()).vec();
    for (std::int64_t &row : rows) {
        if (row < (countsFromEnd ? -m_shape[0] : 0) || row >= m_shape[0]) {
            throw Error("the index " + std::to_string(row) + " is outside a table of " +
                        std::to_string(m_shape[0]) + " rows");
        }
        row += row < 0 ? m_shape[0] : 0;
    }
    Shape shape = indices.sizes().vec();
    shape.insert(shape.end(), m_shape.begin() + 1, m_shape.end());
    return {m_dtype, shape,
            [table = *this, rows = std::move(rows),
             length = countFrom(m_shape, 1)](std::int64_t first, std::int64_t count, std::byte *out) {
                while (count > 0) {
                    const std::int64_t run = std::min(count, length - first % length);
                    (*table.m_reader)(table.m_first + rows[first / length] * length + first % length, run,
                                      out);
                    first += run;
                    count -= run;
                    out += run * table.elementSize();
                }
            }};
}

bool LazyTensor::isLarge() const
{
    return count() * elementSize() > largestWholeBytes;
}

bool LazyTensor::isMultipliedInBlocks(const at::Tensor &left) const
{
    // Blocks of rows give partial sums, which 16 bits would round.
    return m_shape.size() == 2 && isLarge() && left.dim() > 0 && left.size(-1) == m_shape[0] &&
           left.scalar_type() == scalarTypeOf(m_dtype) && left.is_floating_point() &&
           (m_isTransposed || elementSize() >= 4);
}

at::Tensor LazyTensor::product(const at::Tensor &left) const
{
    const at::Tensor flat = left.reshape({left.numel() / m_shape[0], m_shape[0]}).contiguous();
    const at::Tensor result = at::zeros({flat.size(0), m_shape[1]}, flat.options());
    const std::int64_t storedRows = m_shape[m_isTransposed ? 1 : 0];
    const std::int64_t length = m_shape[m_isTransposed ? 0 : 1];
    const std::int64_t step =
        std::max<std::int64_t>(64, productBlockBytes / (length * elementSize()) / 64 * 64);

    std::atomic<std::int64_t> next = 0;
    const auto multiplyBlocks = [&](std::int64_t /*begin*/, std::int64_t /*end*/) {
        const c10::InferenceMode asOnTheCallingThread;
        const at::Tensor buffer = at::empty({std::min(step, storedRows), length}, scalarTypeOf(m_dtype));
        for (std::int64_t row = next.fetch_add(step); row < storedRows; row = next.fetch_add(step)) {
            const std::int64_t rows = std::min(step, storedRows - row);
            read(row * length, buffer.narrow(0, 0, rows), Threads::All);
            const at::Tensor block = buffer.narrow(0, 0, rows).to(left.device());
            if (m_isTransposed)
                result.narrow(1, row, rows).copy_(at::mm(block, flat.t()).t());
            else
                result.addmm_(flat.narrow(1, row, rows), block);
        }
    };
    // Blocks that fill their own columns go each to one thread, which then never waits for another.
    if (m_isTransposed && left.is_cpu())
        at::parallel_for(0, at::get_num_threads(), 1, multiplyBlocks);
    else
        multiplyBlocks(0, 1);
    Shape shape = left.sizes().vec();
    shape.back() = m_shape[1];
    return result.view(shape);
}

} // namespace tensorgraft::compute
