#include "core/ops/generated.h"

#include "core/base/parallel.h"
#include "core/tensor/derived.h"
#include "core/tensor/kept_diagnostics.h"
#include "core/tensor/recent.h"

#include <algorithm>
#include <cstring>

namespace tensorgraft {
namespace {

class GeneratedTensor final : public Derived {
public:
    GeneratedTensor(DType dtype, Shape shape, const Tensors &sources, ElementMaker make)
        : Derived(dtype, std::move(shape), sources,
                  {.cost = sources.empty() ? 16.0 : 2.0, .heldBytes = pieceBytes}),
          m_make(std::move(make))
    {
    }

private:
    void evaluate(std::int64_t first, std::int64_t count, std::byte *out,
                  const Context &context) const override
    {
        for (std::int64_t done = 0; done < count; done += pieceElements) {
            context.throwIfStopped();
            m_make(first + done, std::min(pieceElements, count - done), out + bytesOf(dtype(), done),
                   context);
        }
    }

    ElementMaker m_make;
};

/// A few tiles for each thread: readers that come back to more of them get a spill.
Recent &recentTiles()
{
    // Never destroyed: tensors in static storage may outlive any other static.
    static auto *const instance = new Recent(static_cast<std::int64_t>(workerCount() + 2) * (3 << 20), 2);
    return *instance;
}

class TiledMatrix final : public Derived {
public:
    TiledMatrix(DType dtype, const Shape &shape, const Tile &tile, const Tensors &sources, TileMaker make)
        : Derived(dtype, shape, sources,
                  {.cost = 8,
                   .heldBytes = heldBytesFor(dtype, shape, sources),
                   .grainBytes = bytesOf(dtype, pieceElements)}),
          m_tileRows(tile.rows), m_tileColumns(tile.columns), m_make(std::move(make))
    {
        leaveRoomForLibTorch();
    }

    ~TiledMatrix() override
    {
        for (const auto &[start, slot] : m_slots)
            recentTiles().forget(slot.lock());
    }

private:
    struct Slot {
        std::mutex making;
        Buffer values;
        KeptDiagnostics diagnostics;
    };

    /// A piece of each source, and the sum so far.
    static std::int64_t heldBytesFor(DType dtype, const Shape &shape, const Tensors &sources)
    {
        std::int64_t count = std::min(elementCount(shape), pieceElements);
        for (const TensorPtr &source : sources)
            count += std::min(source->count(), pieceElements);
        return bytesOf(dtype, count);
    }

    Tile tileAt(std::int64_t element) const
    {
        const std::int64_t rows = shape()[0];
        const std::int64_t columns = shape()[1];
        const std::int64_t row = element / columns / m_tileRows * m_tileRows;
        const std::int64_t column = element % columns / m_tileColumns * m_tileColumns;
        return {row, std::min(m_tileRows, rows - row), column, std::min(m_tileColumns, columns - column)};
    }

    /// The work is in making tiles, which counts itself.
    double workOf(std::int64_t /*first*/, std::int64_t /*count*/) const override { return 0; }

    std::shared_ptr<const Slot> made(const Tile &tile, std::int64_t start, const Context &context) const
    {
        std::unique_lock lock(m_mutex);
        // What a GPU made must not answer for the CPU, whose last bits may differ.
        std::weak_ptr<Slot> &known = m_slots[context.device == "cpu" ? ~start : start];
        std::shared_ptr<Slot> slot = known.lock();
        if (!slot)
            known = slot = std::make_shared<Slot>();
        lock.unlock();

        const std::scoped_lock making(slot->making);
        if (slot->values.size() == 0) {
            slot->values = m_make(tile, slot->diagnostics.listening(context));
            addWork(static_cast<double>(slot->values.size()));
        }
        recentTiles().use(slot, slot->values.size() + std::int64_t{sizeof(Slot)});
        return slot;
    }

    void evaluate(std::int64_t first, std::int64_t count, std::byte *out,
                  const Context &context) const override
    {
        for (std::int64_t at = first, end = first + count; at < end;) {
            context.throwIfStopped();
            const Tile tile = tileAt(at);
            const std::int64_t start = tile.row * shape()[1] + tile.column;
            const std::shared_ptr<const Slot> slot = made(tile, start, context);
            const std::int64_t length = std::min(start + tile.rows * tile.columns, end) - at;
            std::memcpy(out + bytesOf(dtype(), at - first),
                        slot->values.data() + bytesOf(dtype(), at - start), bytesOf(dtype(), length));
            slot->diagnostics.tell(context);
            at += length;
        }
    }

    std::int64_t m_tileRows;
    std::int64_t m_tileColumns;
    TileMaker m_make;
    mutable std::mutex m_mutex;
    mutable std::unordered_map<std::int64_t, std::weak_ptr<Slot>> m_slots;
};

} // namespace

TensorPtr generatedTensor(DType dtype, Shape shape, const Tensors &sources, ElementMaker make)
{
    return std::make_shared<GeneratedTensor>(dtype, std::move(shape), sources, std::move(make));
}

TensorPtr tiledMatrix(DType dtype, const Shape &shape, std::int64_t tileRows, std::int64_t tileColumns,
                      const Tensors &sources, TileMaker make)
{
    const Tile tile{.rows = tileColumns < shape.at(1) ? 1 : std::max<std::int64_t>(tileRows, 1),
                    .columns = tileColumns};
    return std::make_shared<TiledMatrix>(dtype, shape, tile, sources, std::move(make));
}

} // namespace tensorgraft
