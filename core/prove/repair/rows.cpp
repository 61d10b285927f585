#include "core/prove/repair/rows.h"

#include "core/ops/arguments.h"

#include <algorithm>
#include <numeric>

namespace tensorgraft::proving {
namespace {

using Rows = std::span<const Row>;

constexpr std::size_t mostPieces = 12;

/// Rows at even steps, blocks of those at even steps, and so on.
struct Lattice {
    /// The outermost first.
    Shape sizes;
    Shape strides;

    std::int64_t count() const { return elementCount(sizes); }
};

/// The largest that the rows begin with.
Lattice latticeAtStartOf(Rows rows, std::size_t mostAxes)
{
    Lattice lattice;
    for (std::size_t block = 1; 2 * block <= rows.size() && lattice.sizes.size() < mostAxes;) {
        const std::int64_t stride = rows[block].index - rows[0].index;
        std::size_t end = block;
        while (end < rows.size() && stride > 0 && rows[end].source == rows[0].source &&
               rows[end].index == rows[end - block].index + stride)
            ++end;
        if (end < 2 * block)
            break;
        lattice.sizes.insert(lattice.sizes.begin(), static_cast<std::int64_t>(end / block));
        lattice.strides.insert(lattice.strides.begin(), stride);
        block *= end / block;
    }
    return lattice;
}

Shape withRows(Shape leading, const Term &like)
{
    leading.insert(leading.end(), like.shape.begin() + 1, like.shape.end());
    return leading;
}

std::optional<Term> taken(const Row &first, Lattice lattice)
{
    const Term &source = *first.source;
    if (std::ranges::count(lattice.strides, 1) == 0) {
        lattice.sizes.push_back(1);
        lattice.strides.push_back(1);
    }
    // As the source has the axes.
    Shape order(lattice.sizes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, std::greater(), [&](std::int64_t axis) { return lattice.strides[axis]; });
    const std::int64_t extent = lattice.sizes[order[0]] * lattice.strides[order[0]];
    const std::int64_t start = std::min(first.index, source.shape[0] - extent);
    Shape view;
    for (std::int64_t outer = extent; const std::int64_t axis : order) {
        if (start < 0 || outer % lattice.strides[axis] != 0)
            return std::nullopt;
        view.push_back(outer / lattice.strides[axis]);
        outer = lattice.strides[axis];
    }
    Term term = source.sliced(0, start, extent).reshaped(withRows(view, source));
    for (std::size_t place = 0; place < order.size(); ++place) {
        const std::int64_t offset = (first.index - start) / lattice.strides[order[place]] % view[place];
        if (offset + lattice.sizes[order[place]] > view[place])
            return std::nullopt;
        term = term.sliced(place, offset, lattice.sizes[order[place]]);
    }
    Shape back = inverseOrder(order).value();
    while (back.size() < term.shape.size())
        back.push_back(std::ssize(back));
    return term.permuted(back).reshaped(withRows({lattice.count()}, source));
}

std::optional<Term> asLattice(Rows rows)
{
    const Lattice lattice = latticeAtStartOf(rows, maxRank);
    return lattice.count() == std::ssize(rows) ? taken(rows[0], lattice) : std::nullopt;
}

Term concatenated(const std::vector<Term> &parts, std::size_t axis)
{
    Shape shape = parts[0].shape;
    shape[axis] = 0;
    for (const Term &part : parts)
        shape[axis] += part.shape[axis];
    return parts.size() == 1 ? parts[0] : joined(parts, step("concat", {{"dim", axis}}), shape);
}

/// Each group has a few rows of every part, as each head has its queries, keys and values.
std::optional<Term> inGroups(Rows rows, std::size_t groups)
{
    constexpr std::size_t mostParts = 6;
    const std::size_t each = rows.size() / groups;
    std::vector<Term> parts;
    for (std::size_t start = 0, size = 0; start < each; start += size) {
        for (size = 1; start + size < each && rows[start + size].source == rows[start].source &&
                       rows[start + size].index == rows[start + size - 1].index + 1;)
            ++size;
        std::vector<Row> part;
        for (std::size_t group = 0; group < groups; ++group)
            std::ranges::copy(rows.subspan(group * each + start, size), std::back_inserter(part));
        const std::optional<Term> term = parts.size() < mostParts ? asLattice(part) : std::nullopt;
        if (!term)
            return std::nullopt;
        parts.push_back(term->reshaped(
            withRows({static_cast<std::int64_t>(groups), static_cast<std::int64_t>(size)}, *term)));
    }
    return concatenated(parts, 1).reshaped(withRows({std::ssize(rows)}, *rows[0].source));
}

std::optional<Term> inPieces(Rows rows, std::size_t mostAxes)
{
    std::vector<Term> pieces;
    for (; !rows.empty() && pieces.size() < mostPieces; rows = rows.subspan(pieces.back().shape[0])) {
        const std::optional<Term> piece = taken(rows[0], latticeAtStartOf(rows, mostAxes));
        pieces.push_back(piece.value_or(rows[0].source->sliced(0, rows[0].index, 1)));
    }
    return rows.empty() ? std::optional(concatenated(pieces, 0)) : std::nullopt;
}

} // namespace

std::optional<Term> gathered(Rows rows)
{
    if (rows.empty() || !std::ranges::all_of(rows, [&](const Row &row) {
            return std::ranges::equal(std::span(row.source->shape).subspan(1),
                                      std::span(rows[0].source->shape).subspan(1));
        }))
        return std::nullopt;
    std::optional<Term> shortest;
    const auto consider = [&](const std::optional<Term> &term) {
        if (term && (!shortest || term->from.size() < shortest->from.size()))
            shortest = term;
    };
    consider(asLattice(rows));
    for (std::size_t groups = rows.size() / 2; groups > 1 && !shortest; --groups)
        consider(rows.size() % groups == 0 ? inGroups(rows, groups) : std::nullopt);
    consider(inPieces(rows, 1));
    consider(inPieces(rows, maxRank));
    return shortest;
}

Term withAxisFirst(const Term &term, std::size_t axis)
{
    Shape order(term.shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin(), order.begin() + static_cast<std::ptrdiff_t>(axis),
                order.begin() + static_cast<std::ptrdiff_t>(axis) + 1);
    return term.permuted(order);
}

Term storedLike(Term value, const Term &laidOut, const Shape &stored)
{
    std::vector<Term> stages = {{{}, {}, stored}};
    for (const OpStep &op : laidOut.ops)
        stages.push_back(op.name == "permute" ? stages.back().permuted(op.arguments.at("order").asIntegers())
                                              : Term{{}, {}, op.arguments.at("shape").asIntegers()});
    for (std::size_t at = laidOut.ops.size(); at-- > 0;) {
        const OpStep &op = laidOut.ops[at];
        value = op.name == "permute"
                    ? value.permuted(inverseOrder(op.arguments.at("order").asIntegers()).value())
                    : value.reshaped(stages[at].shape);
    }
    return value;
}

} // namespace tensorgraft::proving
