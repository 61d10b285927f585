#include "core/quantize/float8_blocks.h"

#include "core/quantize/kernels.h"
#include "core/tensor/cast.h"
#include "core/tensor/derived.h"
#include "core/tensor/recent.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <cstring>

namespace tensorgraft {
namespace {

constexpr std::int64_t side = float8BlockSide;
constexpr float largestCode = 448;
/// As floats, these stay in the nearest cache.
constexpr std::int64_t runElements = 4096;
/// A larger band is read twice, the second time from the page cache.
constexpr std::int64_t mostHeldBytes = 8 << 20;

/// Enough for 30 GB of codes.
Recent &recentFactors()
{
    static Recent recent(8 << 20, 1);
    return recent;
}

/// What a matrix's codes and scales share. A band is one row of blocks, and a block's factor takes its values
/// to their codes.
class Bands {
public:
    Bands(TensorPtr weights, Float8Scales scales)
        : m_weights(std::move(weights)), m_columns(m_weights->shape()[1]), m_scales(scales)
    {
    }

    std::int64_t bandElements() const { return side * m_columns; }
    std::int64_t bandBytes() const { return bytesOf(m_weights->dtype(), bandElements()); }

    /// `held` is the band's stored elements, or null to read them.
    std::vector<float> factorsOf(std::int64_t band, const std::byte *held, const Context &context)
    {
        if (std::vector<float> factors = knownFactors(band); !factors.empty())
            return factors;
        std::vector<float> factors(m_columns / side);
        forEachRun(
            band, 0, bandElements(), held, context, [&](std::int64_t at, std::span<const float> values) {
                raiseToMagnitudes(values.data(), std::ssize(values) / side, &factors[at % m_columns / side]);
            });
        // The factor of a block that is zero, or as good as zero, would overflow.
        for (float &factor : factors) {
            factor = factor < 1e-35F ? 1 : 1 / factor * largestCode;
            // Downwards, so that no code overflows.
            if (m_scales == Float8Scales::PowersOfTwo)
                factor = std::exp2(std::logb(factor));
        }
        keepFactors(band, factors);
        return factors;
    }

    /// Elements [begin, end) of one band.
    void encode(std::int64_t band, std::int64_t begin, std::int64_t end, std::byte *out,
                const Context &context)
    {
        Buffer held;
        if (bandBytes() <= mostHeldBytes && knownFactors(band).empty())
            held = m_weights->read(band * bandElements(), bandElements(), context);
        const std::vector<float> factors = factorsOf(band, held.data(), context);
        alignas(64) std::array<std::uint8_t, runElements> codes;
        const auto put = [&](std::int64_t at, std::span<const float> values) {
            encodeFloat8(values.data(), std::ssize(values) / side, &factors[at % m_columns / side],
                         codes.data());
            const std::int64_t low = std::max(at, begin);
            std::memcpy(out + (low - begin), codes.data() + (low - at),
                        std::min(at + std::ssize(values), end) - low);
        };
        forEachRun(band, begin / side * side, (end + side - 1) / side * side, held.data(), context, put);
    }

private:
    using Factors = std::vector<std::vector<float>>;

    /// Hands over finite floats, in runs that stay within a row.
    template <typename Visit>
    void forEachRun(std::int64_t band, std::int64_t begin, std::int64_t end, const std::byte *held,
                    const Context &context, const Visit &visit) const
    {
        const DType from = m_weights->dtype();
        const std::int64_t step = held ? end - begin : pieceBytes / elementBytes(from);
        alignas(64) std::array<float, runElements> floats;
        for (std::int64_t start = begin; start < end; start += step) {
            context.throwIfStopped();
            const std::int64_t stop = std::min(start + step, end);
            const Buffer piece =
                held ? Buffer() : m_weights->read(band * bandElements() + start, stop - start, context);
            const std::byte *stored = held ? held + bytesOf(from, start) : piece.data();
            for (std::int64_t at = start; at < stop;) {
                const std::int64_t length = std::min({runElements, stop - at, m_columns - at % m_columns});
                const std::span<float> values(floats.data(), length);
                castElements(stored + bytesOf(from, at - start), from,
                             reinterpret_cast<std::byte *>(values.data()), DType::Float32, length);
                if (!std::isfinite(largestMagnitude(values.data(), length))) {
                    context.problem("values", "fp8 cannot scale a block with a NaN or an infinity");
                    std::ranges::replace_if(values, [](float value) { return !std::isfinite(value); }, 0.0F);
                }
                visit(at, values);
                at += length;
            }
        }
    }

    std::vector<float> knownFactors(std::int64_t band)
    {
        const std::scoped_lock lock(m_mutex);
        const std::shared_ptr<Factors> known = m_factors.lock();
        return known ? (*known)[band] : std::vector<float>();
    }

    void keepFactors(std::int64_t band, const std::vector<float> &factors)
    {
        const std::scoped_lock lock(m_mutex);
        std::shared_ptr<Factors> known = m_factors.lock();
        if (!known)
            m_factors = known = std::make_shared<Factors>(m_weights->shape()[0] / side);
        (*known)[band] = factors;
        recentFactors().use(known, bytesOf(DType::Float32, m_weights->count() / side / side));
    }

    TensorPtr m_weights;
    std::int64_t m_columns;
    Float8Scales m_scales;
    std::mutex m_mutex;
    std::weak_ptr<Factors> m_factors;
};

class Codes final : public Derived {
public:
    Codes(const TensorPtr &weights, std::shared_ptr<Bands> bands)
        : Derived(DType::Float8E4M3FN, weights->shape(), {weights},
                  {.cost = 2, .heldBytes = std::min(bands->bandBytes(), mostHeldBytes)}),
          m_bands(std::move(bands))
    {
        wantLargeReads(m_bands->bandElements());
    }

private:
    void evaluate(std::int64_t first, std::int64_t count, std::byte *out,
                  const Context &context) const override
    {
        const std::int64_t size = m_bands->bandElements();
        for (std::int64_t done = 0; done < count;) {
            const std::int64_t begin = (first + done) % size;
            const std::int64_t length = std::min(size - begin, count - done);
            m_bands->encode((first + done) / size, begin, begin + length, out + done, context);
            done += length;
        }
    }

    std::shared_ptr<Bands> m_bands;
};

class Scales final : public Derived {
public:
    Scales(const TensorPtr &weights, std::shared_ptr<Bands> bands)
        : Derived(DType::Float32, {weights->shape()[0] / side, weights->shape()[1] / side}, {weights},
                  {.cost = 1, .heldBytes = pieceBytes}),
          m_bands(std::move(bands))
    {
    }

private:
    void evaluate(std::int64_t first, std::int64_t count, std::byte *out,
                  const Context &context) const override
    {
        const std::int64_t blocks = shape()[1];
        std::vector<float> factors;
        for (std::int64_t at = first; at < first + count; ++at) {
            if (at == first || at % blocks == 0)
                factors = m_bands->factorsOf(at / blocks, nullptr, context);
            reinterpret_cast<float *>(out)[at - first] = 1 / factors[at % blocks];
        }
    }

    std::shared_ptr<Bands> m_bands;
};

} // namespace

bool fitsFloat8Blocks(const Tensor &weights)
{
    return isFloating(weights.dtype()) && weights.rank() == 2 && weights.count() > 0 &&
           weights.shape()[0] % side == 0 && weights.shape()[1] % side == 0;
}

Float8Blocks float8Blocks(const TensorPtr &weights, Float8Scales scales)
{
    if (!fitsFloat8Blocks(*weights))
        throw Error(
            fmt::format("{} is no matrix of floats in blocks of {} by {}", describe(*weights), side, side));
    const auto bands = std::make_shared<Bands>(weights, scales);
    return {std::make_shared<Codes>(weights, bands), std::make_shared<Scales>(weights, bands)};
}

bool isFloat8Scales(const Tensor &tensor)
{
    return dynamic_cast<const Scales *>(&tensor) != nullptr;
}

} // namespace tensorgraft
