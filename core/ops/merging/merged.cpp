#include "core/ops/merging/merged.h"

#include "core/base/parallel.h"
#include "core/ops/element_wise.h"
#include "core/ops/rounded.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::merging {
namespace {

/// Several tiles fit the second-level cache, and a read of one is worth its system call.
constexpr std::int64_t tileElements = 1 << 14;
constexpr std::int64_t longestRow = 1 << 19;
/// A thread's share at a time.
constexpr std::int64_t tilesInRun = 16;
/// Bounds the partial sums that are kept.
constexpr std::int64_t mostRuns = 256;

std::int64_t tileLengthFor(std::int64_t rowLength)
{
    if (rowLength > longestRow)
        throw Error(fmt::format("this method works on rows of at most {} elements, and these have {}",
                                longestRow, rowLength));
    return std::max<std::int64_t>(tileElements / rowLength, 1) * rowLength;
}

} // namespace

Merged::Merged(const Tensors &models, std::int64_t rowLength, std::int64_t tilesHeld)
    : Derived(
          DType::Float32, models.front()->shape(), widenedAlike(models),
          {.cost = 1, .heldBytes = tilesHeld * tileLengthFor(rowLength) * 4, .grainBytes = rowLength * 4}),
      m_rowLength(rowLength), m_tileLength(tileLengthFor(rowLength))
{
    if (input()->dtype() != DType::Float32)
        throw Error("models are merged in float32, which would round this float64 tensor; cast it first, as "
                    "`merge --dtype float32` does");
}

void Merged::readModel(std::size_t model, std::int64_t first, Floats out, const Context &context) const
{
    inputs()[model]->read(first, std::ssize(out), std::as_writable_bytes(out).data(), context);
}

void Merged::readChange(std::size_t model, std::int64_t first, ConstFloats base, Floats out,
                        const Context &context) const
{
    readModel(model, first, out, context);
    blend(out, 1, base, -1);
}

Range Merged::tile(std::int64_t index) const
{
    return {index * m_tileLength, std::min(m_tileLength, count() - index * m_tileLength)};
}

std::size_t Merged::workersForTiles() const
{
    return tileCount() > tilesInRun ? workerCount() : 1;
}

void Merged::visitTiles(const std::function<void(std::int64_t, std::size_t)> &visit,
                        const Context &context) const
{
    parallelFor((tileCount() + tilesInRun - 1) / tilesInRun,
                [&](std::size_t run, std::size_t worker) {
                    context.throwIfStopped();
                    const std::int64_t first = static_cast<std::int64_t>(run) * tilesInRun;
                    for (std::int64_t index = first; index < std::min(first + tilesInRun, tileCount());
                         ++index)
                        visit(index, worker);
                },
                workersForTiles());
}

std::vector<double> Merged::sumOverTiles(std::size_t size, const std::function<void(Range, double *)> &add,
                                         const Context &context) const
{
    const std::int64_t runs = std::min((tileCount() + tilesInRun - 1) / tilesInRun, mostRuns);
    std::vector<std::vector<double>> byRun(runs, std::vector<double>(size));
    parallelFor(
        runs,
        [&](std::size_t run, std::size_t /*worker*/) {
            const auto at = static_cast<std::int64_t>(run);
            for (std::int64_t index = at * tileCount() / runs; index < (at + 1) * tileCount() / runs;
                 ++index) {
                context.throwIfStopped();
                add(tile(index), byRun[run].data());
            }
        },
        workersForTiles());
    std::vector<double> sums(size);
    for (const std::vector<double> &run : byRun)
        std::ranges::transform(sums, run, sums.begin(), std::plus());
    return sums;
}

void Merged::evaluate(std::int64_t first, std::int64_t count, std::byte *out, const Context &context) const
{
    if (!m_isMeasured) {
        const std::scoped_lock lock(m_measuring);
        if (!m_isMeasured)
            measure(context);
        m_isMeasured = true;
    }
    bool isFinite = true;
    for (Floats rest(reinterpret_cast<float *>(out), count); !rest.empty();) {
        const std::int64_t lead = first % m_rowLength;
        const std::int64_t whole = std::min(m_tileLength, std::ssize(rest) / m_rowLength * m_rowLength);
        const bool isPartOfRow = lead > 0 || whole == 0;
        const Floats made = rest.first(isPartOfRow ? std::min(m_rowLength - lead, std::ssize(rest)) : whole);
        if (isPartOfRow) {
            Scratch row(1, rowLength());
            mergeTile(first - lead, row[0], context);
            std::ranges::copy(row[0].subspan(lead, made.size()), made.begin());
        } else {
            mergeTile(first, made, context);
        }
        isFinite = isFinite && areFinite(made);
        first += std::ssize(made);
        rest = rest.subspan(made.size());
    }
    if (!isFinite)
        context.problem("values", "the merge gives infinity or NaN; `tensorgraft inspect --stats` shows "
                                  "whether one of the models holds some");
}

bool isMerged(const TensorPtr &tensor)
{
    return dynamic_cast<const Merged *>(unrounded(tensor).get()) != nullptr;
}

} // namespace tensorgraft::merging
