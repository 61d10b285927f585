#include "core/tensor/cast.h"
#include "core/tensor/derived.h"
#include "core/tensor/sliced_early.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"
#include "core/tensor/zeros.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <cstring>

namespace tensorgraft {
namespace {

/// Attention masks stand in for minus infinity with -1e9, or with the lowest value of their dtype.
constexpr double highestMaskValue = -1e8;

/// Elements before and after a cast.
struct CastPiece {
    const std::byte *in;
    const std::byte *out;
    std::int64_t count;
    bool misfits;
};

/// Reads in pieces that stay in the cache between the read and the conversion, unless it must be `atOnce`.
template <typename Visit>
void readAs(const Tensor &tensor, std::int64_t first, std::int64_t count, DType dtype, std::byte *out,
            bool atOnce, const Context &context, Visit visit)
{
    const DType from = tensor.dtype();
    const std::int64_t step = std::min(pieceBytes / elementBytes(from), count);
    // Elements that widen wait at the end of `out`, which the result reaches only when they are gone.
    const bool waitsInOut = atOnce && step < count && bitsOf(from) <= bitsOf(dtype);
    Buffer stored(bytesOf(from, atOnce && !waitsInOut ? count : step));
    std::byte *whole = waitsInOut ? out + bytesOf(dtype, count) - bytesOf(from, count) : stored.data();
    if (atOnce)
        tensor.read(first, count, whole, context);
    for (std::int64_t done = 0; done < count; done += step) {
        const std::int64_t length = std::min(step, count - done);
        const std::byte *in = stored.data();
        if (!atOnce)
            tensor.read(first + done, length, stored.data(), context);
        else if (waitsInOut)
            std::memcpy(stored.data(), whole + bytesOf(from, done), bytesOf(from, length));
        else
            in += bytesOf(from, done);
        std::byte *place = out + bytesOf(dtype, done);
        visit(CastPiece{in, place, length,
                        castElements(in, componentType(from), place, componentType(dtype),
                                     isComplex(dtype) ? 2 * length : length)});
    }
}

template <typename Number>
std::vector<Number> readNumbers(const Tensor &tensor, std::int64_t first, std::int64_t count, DType dtype,
                                const Context &context)
{
    if (!isReal(tensor.dtype()))
        throw Error(fmt::format("{} elements cannot be read as real numbers", dtypeName(tensor.dtype())));
    std::vector<Number> numbers(count);
    auto *out = reinterpret_cast<std::byte *>(numbers.data());
    if (tensor.dtype() == dtype)
        tensor.read(first, count, out, context);
    else
        readAs(tensor, first, count, dtype, out, tensor.efficientReadCount() > 0, context,
               [](const CastPiece &) {});
    return numbers;
}

bool hasInfinities(DType dtype)
{
    return (isFloating(dtype) && !isFloat8(dtype)) || dtype == DType::Float8E5M2;
}

/// What befell the first element that does not fit. There is one.
std::string describeMisfit(const std::byte *in, DType from, DType to)
{
    double value = 0;
    auto *bytes = reinterpret_cast<std::byte *>(&value);
    while (!castElements(in, from, bytes, to, 1))
        in += elementBytes(from);
    castElements(in, from, bytes, DType::Float64, 1);
    if (!std::isfinite(value))
        return fmt::format("loses {}, which that dtype cannot hold",
                           std::isnan(value) ? "a NaN" : "an infinity");
    if (to == DType::Float8E8M0FNU && value < 0)
        return "loses the sign of some values";
    return fmt::format("overflows: some values {}", hasInfinities(to)                  ? "became infinite"
                                                    : isInteger(to) && isInteger(from) ? "wrapped around"
                                                    : isInteger(to) || to == DType::Float8E4M3FN
                                                        ? "were clamped"
                                                        : "became NaN");
}

class CastTensor final : public Derived {
public:
    CastTensor(const TensorPtr &base, DType dtype)
        : Derived(dtype, base->shape(), {base}, {.cost = 1, .heldBytes = pieceBytes}),
          m_readsAtOnce(passLargeReads(*base, bitsOf(from()) > bitsOf(dtype) ? elementBytes(from()) : 0))
    {
    }

    TensorPtr withAxesIn(const std::vector<std::size_t> &order) const override
    {
        // The narrower elements are the cheaper to move.
        return bitsOf(from()) < bitsOf(dtype()) ? cast(permuted(input(), order), dtype()) : nullptr;
    }

    using Derived::input;

private:
    enum class Mask : std::uint8_t { Unknown, Yes, No };

    DType from() const { return input()->dtype(); }

    void evaluate(std::int64_t first, std::int64_t count, std::byte *out,
                  const Context &context) const override
    {
        std::string misfit;
        bool hasVanished = false;
        readAs(*input(), first, count, dtype(), out, m_readsAtOnce, context, [&](const CastPiece &piece) {
            if (!context.onDiagnostic)
                return;
            if (piece.misfits && misfit.empty())
                misfit = describeMisfit(piece.in, componentType(from()), componentType(dtype()));
            if (m_zeros.isSuspect(piece.out, dtype(), piece.count) &&
                !areAllZero(piece.in, from(), piece.count))
                hasVanished = true;
        });
        if (!misfit.empty() && !staysAMask(context))
            report(misfit, context);
        if (hasVanished &&
            m_zeros.isZeroEverywhere(*this, std::bind_front(&CastTensor::evaluate, this), context))
            report("turns every value to zero", context);
    }

    /// Minus infinity serves a mask as well as its own values do, and is what torch makes of them.
    bool staysAMask(const Context &context) const
    {
        if (!hasInfinities(dtype()) || !isFloating(from()))
            return false;
        const Context quiet{.stop = context.stop, .device = context.device};
        constexpr std::int64_t step = pieceBytes / sizeof(double);
        for (std::int64_t first = 0; m_mask == Mask::Unknown; first += step) {
            const std::vector<double> values =
                readDoubles(*input(), first, std::min(step, count() - first), quiet);
            if (!std::ranges::all_of(values,
                                     [](double value) { return value == 0 || value <= highestMaskValue; }))
                m_mask = Mask::No;
            else if (first + step >= count())
                m_mask = Mask::Yes;
        }
        return m_mask == Mask::Yes;
    }

    void report(std::string_view outcome, const Context &context) const
    {
        context.problem("values",
                        fmt::format("the cast from {} to {} {}; give this tensor a dtype that holds its "
                                    "values, with a rule that has a `cast`",
                                    dtypeName(from()), dtypeName(dtype()), outcome));
    }

    bool m_readsAtOnce;
    ZeroWatch m_zeros;
    mutable std::atomic<Mask> m_mask = Mask::Unknown;
};

} // namespace

TensorPtr cast(TensorPtr base, DType dtype)
{
    const DType from = base->dtype();
    if (from == dtype)
        return base;
    if (!(isReal(from) && isReal(dtype)) && !(isComplex(from) && isComplex(dtype)))
        throw Error(fmt::format("there is no cast from {} to {}", dtypeName(from), dtypeName(dtype)));
    return std::make_shared<CastTensor>(base, dtype);
}

TensorPtr slicedEarly(const TensorPtr &base, std::size_t axis, std::int64_t start, std::int64_t length,
                      std::int64_t step)
{
    if (const auto *casting = dynamic_cast<const CastTensor *>(base.get()))
        return cast(slicedEarly(casting->input(), axis, start, length, step), base->dtype());
    return sliced(base, axis, start, length, step);
}

std::vector<float> readFloats(const Tensor &tensor, std::int64_t first, std::int64_t count,
                              const Context &context)
{
    return readNumbers<float>(tensor, first, count, DType::Float32, context);
}

std::vector<double> readDoubles(const Tensor &tensor, std::int64_t first, std::int64_t count,
                                const Context &context)
{
    return readNumbers<double>(tensor, first, count, DType::Float64, context);
}

TensorPtr constantTensor(DType dtype, const Shape &shape, double value)
{
    // Zeroed, for the imaginary part.
    std::array<double, 2> element = {};
    if (castElements(reinterpret_cast<const std::byte *>(&value), DType::Float64,
                     reinterpret_cast<std::byte *>(element.data()), componentType(dtype), 1) ||
        (!isFloating(componentType(dtype)) && value != std::trunc(value))) {
        throw Error(fmt::format("{} cannot hold {}", dtypeName(dtype), value));
    }
    return broadcast(tensorInMemory(dtype, {}, element.data()), shape);
}

} // namespace tensorgraft
