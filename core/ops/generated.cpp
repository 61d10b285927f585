#include "core/ops/generated.h"

#include "core/base/block_cache.h"

#include <algorithm>
#include <cstring>

namespace tensorgraft {
namespace {

class GeneratedTensor final : public Tensor {
public:
    GeneratedTensor(DType dtype, Shape shape, const Tensors &sources, ElementMaker make)
        : Tensor(dtype, std::move(shape)), m_hasData(std::ranges::all_of(sources, &Tensor::hasData)),
          m_make(std::move(make))
    {
    }

    bool hasData() const override { return m_hasData; }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        for (std::int64_t done = 0; done < count; done += pieceElements) {
            context.throwIfStopped();
            m_make(first + done, std::min(pieceElements, count - done), out + bytesOf(dtype(), done),
                   context);
        }
    }

    bool m_hasData;
    ElementMaker m_make;
};

} // namespace

TensorPtr generatedTensor(DType dtype, Shape shape, const Tensors &sources, ElementMaker make)
{
    return std::make_shared<GeneratedTensor>(dtype, std::move(shape), sources, std::move(make));
}

TensorPtr tiledMatrix(DType dtype, const Shape &shape, std::int64_t tileRows, std::int64_t tileColumns,
                      const Tensors &sources, TileMaker make)
{
    const std::int64_t rows = shape.at(0);
    const std::int64_t columns = shape.at(1);
    tileRows = tileColumns < columns ? 1 : std::max<std::int64_t>(tileRows, 1);
    const auto tileAt = [=](std::int64_t element) {
        const std::int64_t row = element / columns / tileRows * tileRows;
        const std::int64_t column = element % columns / tileColumns * tileColumns;
        return Tile{row, std::min(tileRows, rows - row), column, std::min(tileColumns, columns - column)};
    };
    return generatedTensor(
        dtype, shape, sources,
        [=, make = std::move(make), cache = std::make_shared<BlockCache>()](
            std::int64_t first, std::int64_t count, std::byte *out, const Context &context) {
            for (std::int64_t at = first, end = first + count; at < end;) {
                const Tile tile = tileAt(at);
                const std::int64_t start = tile.row * columns + tile.column;
                // What a GPU made must not answer for the CPU, whose last bits may differ.
                const auto made =
                    cache->get(context.device == "cpu" ? ~start : start, [&] { return make(tile, context); });
                const std::int64_t length = std::min(start + tile.rows * tile.columns, end) - at;
                std::memcpy(out + bytesOf(dtype, at - first), made->data() + bytesOf(dtype, at - start),
                            bytesOf(dtype, length));
                at += length;
            }
        });
}

} // namespace tensorgraft
