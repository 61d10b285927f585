#include "core/diff/value_relation.h"

#include "core/diff/arithmetic_fit.h"
#include "core/diff/rounding.h"
#include "core/stats/chunk_reader.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <cmath>

namespace tensorgraft {
namespace {

using Kind = Explanation::Kind;

bool differOnlyInNans(ChunkReader &a, ChunkReader &b)
{
    if (!isFloating(a.dtype()))
        return false;
    return std::ranges::equal(a.doubles(), b.doubles(), [](double x, double y) {
        return x == y ? std::signbit(x) == std::signbit(y) : std::isnan(x) && std::isnan(y);
    });
}

OpStep castStep(DType dtype)
{
    return {"cast", Value::Map{{"dtype", dtypeName(dtype)}}};
}

Explanation castBetween(DType from, DType to)
{
    if (from == to)
        return {};
    return {.kind = Kind::Cast,
            .summary = fmt::format("cast from {} to {}", dtypeName(from), dtypeName(to)),
            .details = {{"from", dtypeName(from)}, {"to", dtypeName(to)}},
            .ops = {castStep(to)}};
}

bool isRoundedThrough(const TensorPtr &fine, const TensorPtr &coarse, DType through, const Context &context)
{
    return haveSameElements(*cast(cast(fine, through), coarse->dtype()), *coarse, context) &&
           isVaried(*coarse, context) && looksRounded(*fine, *coarse, through, context);
}

/// One of them was kept in a narrower dtype for a while.
std::optional<Explanation> relateByRoundTrip(const TensorPtr &a, const TensorPtr &b, const Context &context)
{
    const DType from = a->dtype();
    const DType to = b->dtype();
    for (const DType through : {DType::BFloat16, DType::Float16, DType::Float32, DType::Float8E4M3FN}) {
        if (bitsOf(through) > std::min(bitsOf(from), bitsOf(to)) || through == from || through == to)
            continue;
        Explanation found{
            .details = {{"from", dtypeName(from)}, {"to", dtypeName(to)}, {"through", dtypeName(through)}}};
        if (isRoundedThrough(a, b, through, context)) {
            found.summary = fmt::format("cast to {}, then to {}", dtypeName(through), dtypeName(to));
            found.ops = {castStep(through), castStep(to)};
            return found;
        }
        // Training from narrow weights can look like this by chance, so it takes more elements to believe.
        if (a->count() >= 64 && isRoundedThrough(b, a, through, context)) {
            found.summary = fmt::format("A is B rounded to {}", dtypeName(through));
            found.ops = castBetween(from, to).ops;
            found.exact = false;
            return found;
        }
    }
    return std::nullopt;
}

std::optional<Explanation> relateByArithmetic(const Tensor &a, const Tensor &b, const Context &context)
{
    const auto describe = [&](Kind kind, const std::string &op, const std::string &detail, double number) {
        Explanation found{.kind = kind,
                          .summary = fmt::format("{} by {}", kindName(kind), number),
                          .details = {{detail, number}},
                          .ops = {{op, Value::Map{{kind == Kind::Scaled ? "factor" : "amount", number}}}},
                          .exact = false};
        found.append(castBetween(a.dtype(), b.dtype()));
        return found;
    };
    if (const auto offset = findOffset(a, b, context))
        return describe(Kind::Offset, "add", "offset", *offset);
    if (const auto factor = findFactor(a, b, context))
        return describe(Kind::Scaled, "scale", "factor", *factor);
    return std::nullopt;
}

/// Every guess starts with the same few elements, and those of a transposition cost a read each.
TensorPtr withHeadInMemory(const TensorPtr &tensor, const Context &context)
{
    const std::int64_t length = std::min(tensor->count(), ChunkReader::firstCautiousLength);
    const TensorPtr head = tensorInMemory(tensor->dtype(), {length}, tensor->read(0, length, context).data());
    const TensorPtr flat = reshaped(tensor, {tensor->count()});
    return concatenated({head, sliced(flat, 0, length, tensor->count() - length)}, 0);
}

} // namespace

bool haveSameElements(const Tensor &a, const Tensor &b, const Context &context)
{
    ChunkReader chunkA(a, context, ChunkReader::Pace::Cautious);
    ChunkReader chunkB(b, context, ChunkReader::Pace::Cautious);
    while (chunkA.next() && chunkB.next()) {
        if (!chunkA.hasSameBytes(chunkB) && !differOnlyInNans(chunkA, chunkB))
            return false;
    }
    return true;
}

DType coarserDType(DType a, DType b)
{
    return bitsOf(a) < bitsOf(b) || (bitsOf(a) == bitsOf(b) && a == DType::BFloat16) ? a : b;
}

std::optional<Explanation> relateByCast(const TensorPtr &a, const TensorPtr &b, const Context &context)
{
    Explanation found = castBetween(a->dtype(), b->dtype());
    if (haveSameElements(*cast(a, b->dtype()), *b, context))
        return found;
    if (a->dtype() != b->dtype() && haveSameElements(*a, *cast(b, a->dtype()), context)) {
        found.summary += ", but B has digits that A lacks";
        found.exact = false;
        return found;
    }
    return isFloating(a->dtype()) && isFloating(b->dtype()) ? relateByRoundTrip(a, b, context) : std::nullopt;
}

std::optional<Explanation> relateValues(const TensorPtr &a, const TensorPtr &b, const Context &context)
{
    const TensorPtr quickA = withHeadInMemory(a, context);
    const TensorPtr quickB = withHeadInMemory(b, context);
    if (auto found = relateByCast(quickA, quickB, context))
        return found;
    return isFloating(a->dtype()) && isFloating(b->dtype()) ? relateByArithmetic(*quickA, *quickB, context)
                                                            : std::nullopt;
}

} // namespace tensorgraft
