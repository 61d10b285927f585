#include "core/match/evidence/value_pieces.h"

#include "core/diff/value_relation.h"
#include "core/match/evidence/steps.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <set>

namespace tensorgraft::matching {
namespace {

constexpr std::int64_t longestAxis = 1 << 19;
constexpr std::int64_t mostGroups = 256;
/// Fewer values than this are too easily alike.
constexpr std::int64_t fewestElements = 4;
/// A piece smaller than one in so many is looked for only when there are enough of its size for a stack.
constexpr std::int64_t smallestShare = 256;

/// Positions [start, start + length) of each group along the axis.
struct Piece {
    std::int64_t start = 0;
    std::int64_t length = 0;
    const Member *part = nullptr;
    Explanation explanation;
};

/// One axis of a tensor, seen as `groups` equal stretches, as when q, k and v are stored head by head.
class Cutter {
public:
    Cutter(TensorPtr whole, std::size_t axis, std::int64_t groups, Side side, const Context &context)
        : m_whole(std::move(whole)), m_axis(axis), m_groups(groups),
          m_period(m_whole->shape()[axis] / groups), m_side(side), m_context(context)
    {
    }

    /// By start, and without overlaps.
    std::vector<Piece> find(const std::vector<Moments> &positions, const std::vector<Member> &parts,
                            const FingerprintIndex &index) const;
    bool isTiledBy(const std::vector<Piece> &pieces) const;
    /// `view` makes the tensor that is cut from the stored one, or the other way round.
    TensorLinks linksOf(std::vector<Piece> pieces, std::string_view key, const Steps &view) const;

private:
    std::optional<Explanation> explainPiece(std::int64_t start, std::int64_t length, const Member &part,
                                            bool peeled) const;
    std::optional<OpStep> regrouping(const std::vector<Piece> &pieces) const;
    TensorLinks slicesOf(const std::vector<Piece> &pieces, std::string_view key, const Steps &view) const;

    TensorPtr m_whole;
    std::size_t m_axis;
    std::int64_t m_groups;
    std::int64_t m_period;
    Side m_side;
    const Context &m_context;
};

std::optional<Explanation> Cutter::explainPiece(std::int64_t start, std::int64_t length, const Member &part,
                                                bool peeled) const
{
    Shape shape = m_whole->shape();
    const Shape grouped = {elementCount(shape, 0, m_axis) * m_groups, m_period,
                           elementCount(shape, m_axis + 1, shape.size())};
    shape[m_axis] = m_groups * length;
    if (peeled)
        shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(m_axis));
    const TensorPtr piece = reshaped(sliced(reshaped(m_whole, grouped), 1, start, length), shape);
    return m_side == Source ? relate(piece, part.tensor, m_context) : relate(part.tensor, piece, m_context);
}

std::vector<Piece> Cutter::find(const std::vector<Moments> &positions, const std::vector<Member> &parts,
                                const FingerprintIndex &index) const
{
    const std::int64_t perPosition = m_whole->count() / m_period;
    std::vector<std::int64_t> lengths;
    for (const std::int64_t count : index.elementCounts()) {
        if (count % perPosition == 0 && count < m_whole->count() && count >= fewestElements &&
            m_whole->count() / count <= std::max(smallestShare, index.countWith(count)))
            lengths.push_back(count / perPosition);
    }
    // A piece starts a whole number of its lengths from either end, or where another one ends.
    std::set<std::pair<std::int64_t, std::int64_t>> open;
    for (const std::int64_t length : lengths) {
        m_context.throwIfStopped();
        for (std::int64_t start = 0; start + length <= m_period; start += length)
            open.insert({{start, length}, {m_period - start - length, length}});
    }
    std::vector<Piece> pieces;
    std::int64_t reached = 0;
    for (const auto &[start, length] : open) {
        if (start < reached || start + length > m_period)
            continue;
        m_context.throwIfStopped();
        Moments sum;
        for (std::int64_t group = 0; group < m_groups; ++group) {
            for (std::int64_t i = 0; i < length; ++i)
                sum.add(positions[group * m_period + start + i]);
        }
        for (const std::size_t id : index.near(length * perPosition, Fingerprint(sum, m_whole->dtype()))) {
            if (const auto explanation = explainPiece(start, length, parts[id], false)) {
                pieces.push_back({start, length, &parts[id], *explanation});
                reached = start + length;
                for (const std::int64_t next : lengths)
                    open.emplace(reached, next);
                break;
            }
        }
        // Only a plain split of the source is of use without all its pieces.
        if (start > reached && (m_groups > 1 || m_side == Target))
            break;
    }
    return pieces;
}

bool Cutter::isTiledBy(const std::vector<Piece> &pieces) const
{
    std::int64_t total = 0;
    for (const Piece &piece : pieces)
        total += piece.length;
    return total == m_period && (m_groups == 1 || regrouping(pieces));
}

/// Between the pieces group by group, and each piece whole.
std::optional<OpStep> Cutter::regrouping(const std::vector<Piece> &pieces) const
{
    const std::int64_t last = pieces.back().length;
    if (pieces.size() == 3 && pieces[1].length == last && pieces[0].length % last == 0)
        return step(m_side == Source ? "deinterleave_qkv" : "interleave_qkv",
                    {{"heads", m_groups * pieces[0].length / last}, {"kv_heads", m_groups}, {"dim", m_axis}});
    if (std::ranges::count(pieces, last, &Piece::length) != std::ssize(pieces))
        return std::nullopt;
    return regroupingStep(m_axis, m_side == Source, {{"g", m_groups}, {"n", pieces.size()}});
}

TensorLinks Cutter::slicesOf(const std::vector<Piece> &pieces, std::string_view key, const Steps &view) const
{
    TensorLinks links;
    for (const Piece &piece : pieces) {
        Explanation whole{.summary = "a slice", .ops = view};
        whole.ops.push_back(
            step("slice", {{"dim", m_axis}, {"start", piece.start}, {"stop", piece.start + piece.length}}));
        whole.append(piece.explanation);
        links.push_back({{key}, {piece.part->key}, std::make_shared<LinkMethod>(learnedMethod(whole))});
    }
    return links;
}

bool areAlike(const std::vector<Piece> &pieces)
{
    return std::ranges::all_of(pieces, [&](const Piece &piece) {
        return sameSteps(piece.explanation.ops, pieces.front().explanation.ops);
    });
}

/// The steps of all the pieces. Where they differ, each is for its own part only.
Explanation forEach(const std::vector<Piece> &pieces)
{
    if (areAlike(pieces))
        return pieces.front().explanation;
    Explanation all;
    for (std::size_t part = 0; part < pieces.size(); ++part) {
        Explanation own = pieces[part].explanation;
        for (OpStep &op : own.ops)
            op.when = fmt::format("part == {}", part);
        if (!own.summary.empty())
            own.summary = fmt::format("part {} {}", part, own.summary);
        all.append(own);
    }
    return all;
}

/// Which number of the parts' keys counts them from zero, or -1.
int countingNumber(const std::vector<Piece> &pieces)
{
    const int number = differingNumber(pieces[0].part->key, pieces[1].part->key);
    NumberedKey expected(pieces.front().part->key);
    for (std::int64_t i = 0; number >= 0 && i < std::ssize(pieces); ++i) {
        const NumberedKey key(pieces[i].part->key);
        expected.numbers[number] = i;
        if (!key.exact || key.skeleton != expected.skeleton || key.numbers != expected.numbers)
            return -1;
    }
    return number;
}

TensorLinks Cutter::linksOf(std::vector<Piece> pieces, std::string_view key, const Steps &view) const
{
    if (!isTiledBy(pieces))
        return slicesOf(pieces, key, view);
    const bool splits = m_side == Source;
    const bool isStack = m_groups == 1 && std::ssize(pieces) == m_period &&
                         pieces.front().part->tensor->rank() < m_whole->rank();
    for (Piece &piece : pieces) {
        if (const auto peeled = isStack ? explainPiece(piece.start, 1, *piece.part, true) : piece.explanation)
            piece.explanation = *peeled;
        else
            return {};
    }
    const int number = isStack && areAlike(pieces) ? countingNumber(pieces) : -1;
    Value::Map arguments = {{"dim", m_axis}};
    Numbers sizes;
    Keys parts;
    for (const Piece &piece : pieces) {
        sizes.push_back(piece.length * m_groups);
        parts.push_back(piece.part->key);
    }
    if (number >= 0)
        arguments.push_back({"over", "e"});
    if (std::ranges::count(sizes, sizes.front()) != std::ssize(sizes))
        arguments.push_back({"sizes", Value::listOf(sizes)});

    // In the order of a split, and turned round for a fusion.
    const std::array names = {"concat", "split", "stack", "unstack"};
    Explanation cut{.summary = fmt::format("{} {} along axis {}{}", splits ? "split into" : "fused from",
                                           pieces.size(), m_axis,
                                           m_groups > 1 ? fmt::format(", in {} groups", m_groups) : ""),
                    .ops = view};
    if (m_groups > 1)
        cut.ops.push_back(*regrouping(pieces));
    cut.ops.push_back(step(names.at((isStack ? 2 : 0) + (splits ? 1 : 0)), arguments));
    if (!splits)
        std::ranges::reverse(cut.ops);
    Explanation whole = splits ? cut : forEach(pieces);
    whole.append(splits ? forEach(pieces) : cut);

    const auto method = std::make_shared<LinkMethod>(learnedMethod(whole));
    if (number < 0)
        return {splits ? TensorLink{{key}, parts, method} : TensorLink{parts, {key}, method}};
    TensorLinks links;
    for (const std::string_view part : parts)
        links.push_back(splits ? TensorLink{{key}, {part}, method, -1, std::ssize(links)}
                               : TensorLink{{part}, {key}, method, number});
    return links;
}

} // namespace

std::optional<Explanation> relate(const TensorPtr &a, const TensorPtr &b, const Context &context)
{
    if (a->shape() == b->shape() && a->dtype() == b->dtype() && haveSameElements(*a, *b, context))
        return Explanation();
    return explain(a, b, context);
}

LinkMethod learnedMethod(const Explanation &explanation)
{
    return {.ops = explanation.ops,
            .what = explanation.summary,
            .evidence = {explanation.exact ? Evidence::Kind::Values : Evidence::Kind::RoundedValues}};
}

TensorLinks linksByPieces(const Member &whole, Side side, const std::vector<Member> &parts,
                          const FingerprintIndex &index, const Context &context)
{
    struct Axis {
        TensorPtr tensor;
        std::size_t axis = 0;
        Steps view;
        std::vector<Moments> positions;
    };
    const Shape &shape = whole.tensor->shape();
    std::vector<Axis> axes;
    axes.reserve(shape.size() + 1);
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        axes.push_back({whole.tensor, axis});
    // Stacked experts, each of which is fused.
    if (shape.size() == 3) {
        const Shape rows = {shape[0] * shape[1], shape[2]};
        axes.push_back({reshaped(whole.tensor, rows),
                        0,
                        {step("reshape", {{"shape", Value::listOf(side == Source ? rows : shape)}})}});
    }
    std::erase_if(axes, [](const Axis &axis) {
        return axis.tensor->shape()[axis.axis] < 2 || axis.tensor->shape()[axis.axis] > longestAxis;
    });
    const std::vector<std::int64_t> counts = index.elementCounts();
    if (counts.empty() || counts.front() >= whole.tensor->count())
        return {};
    TensorLinks partial;
    for (std::int64_t groups = 1; groups <= mostGroups; ++groups) {
        for (Axis &axis : axes) {
            if (axis.tensor->shape()[axis.axis] % groups != 0)
                continue;
            if (axis.positions.empty())
                axis.positions = momentsAlong(*axis.tensor, axis.axis, context);
            const Cutter cutter(axis.tensor, axis.axis, groups, side, context);
            const std::vector<Piece> pieces = cutter.find(axis.positions, parts, index);
            if (cutter.isTiledBy(pieces))
                return cutter.linksOf(pieces, whole.key, axis.view);
            if (groups == 1 && side == Source && pieces.size() > partial.size())
                partial = cutter.linksOf(pieces, whole.key, axis.view);
        }
    }
    return partial;
}

} // namespace tensorgraft::matching
