#pragma once

#include "core/ops/merging/kernels.h"
#include "core/tensor/derived.h"

#include <mutex>

namespace tensorgraft::merging {

/// Room for some tiles.
class Scratch {
public:
    Scratch(std::size_t tiles, std::size_t length)
        : m_buffer(static_cast<std::int64_t>(tiles * length * sizeof(float))), m_length(length)
    {
    }

    Floats operator[](std::size_t tile) { return m_buffer.as<float>().subspan(tile * m_length, m_length); }

private:
    Buffer m_buffer;
    std::size_t m_length;
};

/// A range of elements: whole rows, where a method works on rows.
struct Range {
    std::int64_t first = 0;
    std::int64_t count = 0;
};

/// The same tensor of several models, merged in float32 a tile at a time. What a method must know of the
/// whole, such as an angle or a threshold, it measures before the first tile.
class Merged : public Derived {
public:
    /// The models have one shape. `rowLength` is 1 for a method that takes each element by itself. A read
    /// holds `tilesHeld` tiles.
    Merged(const Tensors &models, std::int64_t rowLength, std::int64_t tilesHeld);

    void readModel(std::size_t model, std::int64_t first, Floats out, const Context &context) const;
    /// What the model adds to `base`.
    void readChange(std::size_t model, std::int64_t first, ConstFloats base, Floats out,
                    const Context &context) const;

    std::int64_t tileCount() const { return (count() + m_tileLength - 1) / m_tileLength; }
    Range tile(std::int64_t index) const;
    /// On all cores, since the other readers of this tensor wait meanwhile. `worker` is below workerCount().
    void visitTiles(const std::function<void(std::int64_t index, std::size_t worker)> &visit,
                    const Context &context) const;
    /// Adds up the `size` terms of each tile, in an order that does not depend on the threads.
    std::vector<double> sumOverTiles(std::size_t size, const std::function<void(Range, double *sums)> &add,
                                     const Context &context) const;

protected:
    std::size_t modelCount() const { return inputs().size(); }
    std::size_t rowLength() const { return static_cast<std::size_t>(m_rowLength); }

private:
    /// Succeeds once, before any call of mergeTile().
    virtual void measure(const Context & /*context*/) const {}
    virtual void mergeTile(std::int64_t first, Floats out, const Context &context) const = 0;

    void evaluate(std::int64_t first, std::int64_t count, std::byte *out, const Context &context) const final;
    std::size_t workersForTiles() const;

    std::int64_t m_rowLength;
    std::int64_t m_tileLength;
    mutable std::mutex m_measuring;
    mutable std::atomic<bool> m_isMeasured = false;
};

bool isMerged(const TensorPtr &tensor);

} // namespace tensorgraft::merging
