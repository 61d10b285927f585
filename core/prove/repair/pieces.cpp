#include "core/prove/repair/pieces.h"

#include "core/match/names/numbered_key.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace tensorgraft::proving {
namespace {

using matching::NumberedKey;
using Stored = compute::Graph::Stored;

/// Whether the terms do the same to keys that differ only in their position, so that a rule can join `over`
/// it.
bool areMembers(const std::vector<Term> &terms)
{
    const Term &first = terms[0];
    for (std::size_t member = 1; member < terms.size(); ++member) {
        const Term &term = terms[member];
        if (term.from.size() != first.from.size() ||
            Term{{}, term.ops}.signature() != Term{{}, first.ops}.signature())
            return false;
        for (std::size_t i = 0; i < term.from.size(); ++i) {
            const NumberedKey own(term.from[i]);
            NumberedKey expected(first.from[i]);
            const int at = matching::differingNumber(first.from[i], terms[1].from[i]);
            if (at < 0 || own.skeleton != expected.skeleton || expected.numbers[at] != 0)
                return false;
            expected.numbers[at] = static_cast<std::int64_t>(member);
            if (own.numbers != expected.numbers)
                return false;
        }
    }
    return true;
}

} // namespace

Pieces::Pieces(const Side &student) : m_student(student)
{
    const Dataflow &flow = student.flow;
    std::vector<int> depths(flow.graph.nodes.size());
    for (NodeId id = 0; id < flow.nodeCount(); ++id) {
        for (const ValueId value : flow.data[id]) {
            if (const NodeId maker = flow.maker[value]; maker >= 0)
                depths[id] = std::max(depths[id], depths[maker] + (flow.weightsAt[maker].empty() ? 0 : 1));
        }
    }
    for (const auto &[key, uses] : student.uses) {
        if (uses.size() == 1 && !student.view.foldsAny() && flow.graph.stored[uses[0]].key == key)
            addPiecesOf(key, flow.graph.stored[uses[0]].value, depths);
    }
}

void Pieces::addPiecesOf(const std::string &key, ValueId whole, const std::vector<int> &depths)
{
    constexpr std::size_t mostPieces = 256;
    const Dataflow &flow = m_student.flow;
    struct Range {
        ValueId value;
        Shape starts;
        Shape sizes;
        /// Of the whole, for each of its own.
        Shape axes;
    };
    Range all{whole, Shape(flow.shapeOf(whole).size()), flow.shapeOf(whole), flow.shapeOf(whole)};
    std::iota(all.axes.begin(), all.axes.end(), 0);
    std::map<std::pair<Shape, Shape>, std::vector<ValueId>> leaves;
    std::set<NodeId> cuts;
    for (std::vector<Range> waiting = {all}; !waiting.empty();) {
        const Range range = std::move(waiting.back());
        waiting.pop_back();
        if (std::ranges::any_of(flow.users[range.value], [&](NodeId user) { return !flow.cuts[user]; }))
            leaves[{range.starts, range.sizes}].push_back(range.value);
        for (const NodeId user : flow.users[range.value]) {
            for (const ValueId result : flow.cuts[user] ? flow.node(user).results : std::vector<ValueId>()) {
                const std::optional<Cut> cut = cutOf(flow, result);
                if (!cut || flow.isActive[result])
                    return;
                Range &part = waiting.emplace_back(Range{result, range.starts, range.sizes, range.axes});
                part.starts[part.axes[cut->axis]] += cut->start;
                part.sizes[part.axes[cut->axis]] = cut->size;
                if (flow.shapeOf(result).size() < part.axes.size())
                    part.axes.erase(part.axes.begin() + static_cast<std::ptrdiff_t>(cut->axis));
                if (flow.shapeOf(result).size() != part.axes.size())
                    return;
                cuts.insert(user);
            }
        }
    }
    std::vector<Piece> pieces;
    std::int64_t count = 0;
    std::set<int> firstDepths;
    bool isRecurrent = false;
    for (auto &[range, values] : leaves) {
        if (leaves.size() < 2 || leaves.size() > mostPieces)
            return;
        std::ranges::sort(values);
        count += elementCount(range.second);
        pieces.push_back({fmt::format("{}.{}.{}", key, pieces.size(), matching::lastSegment(key)),
                          range.first, range.second, values});
        const std::vector<NodeId> next = flow.walk({flow.maker[values[0]]}, Dataflow::Direction::Downstream,
                                                   8, [&](NodeId id) { return !flow.isActiveNode(id); });
        if (const auto use = std::ranges::find_if(next, [&](NodeId id) { return flow.isActiveNode(id); });
            use != next.end()) {
            firstDepths.insert(depths[*use]);
            isRecurrent = isRecurrent || flow.isBlind[flow.node(*use).results[0]];
        }
    }
    if (count != elementCount(all.sizes) || pieces.empty())
        return;
    m_areInSeries = m_areInSeries || isRecurrent ||
                    (firstDepths.size() > 1 && *firstDepths.rbegin() > *firstDepths.begin() + 1);
    m_pieces[key] = std::move(pieces);
    m_cuts.merge(cuts);
}

Program Pieces::program() const
{
    Program cut = m_student.program;
    compute::Graph &graph = cut.graph;
    std::vector<Child> tensors;
    graph.nodes.clear();
    for (const Item *item : m_student.weights().items()) {
        const std::string key(m_student.weights().keyOf(*item));
        if (!m_pieces.contains(key)) {
            tensors.push_back({{key}, item->node});
            continue;
        }
        const Stored whole = *std::ranges::find(graph.stored, key, &Stored::key);
        std::erase_if(graph.stored, [&](const Stored &stored) { return stored.value == whole.value; });
        for (const Piece &piece : m_pieces.at(key)) {
            TensorPtr tensor = item->tensor();
            for (std::size_t axis = 0; axis < piece.sizes.size(); ++axis)
                tensor = sliced(tensor, axis, piece.starts[axis], piece.sizes[axis]);
            tensors.push_back({{piece.key}, tensorNode(reshaped(tensor, shapeOf(piece)))});
            graph.stored.push_back({piece.key, whole.kind, piece.values[0]});
            for (const ValueId value : std::span(piece.values).subspan(1)) {
                Operand shape{Operand::Kind::List};
                std::ranges::transform(graph.values[value].shape, std::back_inserter(shape.items),
                                       Operand::whole);
                graph.nodes.push_back({"aten.reshape.default",
                                       {{"self", Operand::of(piece.values[0])}, {"shape", shape}},
                                       {value}});
            }
        }
    }
    for (NodeId id = 0; id < m_student.flow.nodeCount(); ++id) {
        if (!m_cuts.contains(id))
            graph.nodes.push_back(m_student.flow.node(id));
    }
    cut.weights =
        Rooted(std::make_shared<Checkpoint>(Contents{.tree = mapNode(std::move(tensors)), .nests = false}),
               {std::string(wholeFile)});
    return cut;
}

/// The result lacks the axes before `firstAxis`, which were stacked.
std::optional<Term> Pieces::joinedPieces(std::vector<std::pair<const Piece *, Term>> parts,
                                         std::size_t firstAxis) const
{
    const Shape &sizes = parts[0].first->sizes;
    if (parts.size() == 1)
        return parts[0].second.reshaped(
            {sizes.begin() + static_cast<std::ptrdiff_t>(firstAxis), sizes.end()});
    for (std::size_t axis = firstAxis; axis < sizes.size(); ++axis) {
        std::ranges::stable_sort(parts, {}, [&](const auto &part) { return part.first->starts[axis]; });
        std::vector<decltype(parts)> groups;
        std::int64_t end = 0;
        for (const auto &part : parts) {
            if (groups.empty() || part.first->starts[axis] >= end)
                groups.emplace_back();
            groups.back().push_back(part);
            end = std::max(end, part.first->starts[axis] + part.first->sizes[axis]);
        }
        if (groups.size() == 1)
            continue;
        const std::int64_t extent = end - parts[0].first->starts[axis];
        const bool stacks = axis == firstAxis && extent == std::ssize(groups);
        std::vector<Term> terms;
        for (auto &group : groups) {
            const std::optional<Term> term = joinedPieces(std::move(group), firstAxis + (stacks ? 1 : 0));
            if (!term)
                return std::nullopt;
            terms.push_back(*term);
        }
        Shape shape = terms[0].shape;
        if (stacks)
            shape.insert(shape.begin(), 1);
        shape[axis - firstAxis] = extent;
        return joined(terms, step(stacks ? "stack" : "concat", {{"dim", axis - firstAxis}}), shape);
    }
    return std::nullopt;
}

Ways Pieces::assembled(Ways ways, const WayMaker &maker) const
{
    for (const auto &[key, pieces] : m_pieces) {
        std::vector<Way> own;
        for (const Piece &piece : pieces) {
            if (auto found = ways.extract(piece.key); found && !found.mapped().isResized)
                own.push_back(std::move(found.mapped()));
        }
        const auto linked = std::ranges::find(own, Way::Kind::Link, &Way::kind);
        if (own.size() < pieces.size())
            continue;
        if (linked == own.end()) {
            if (std::ranges::count(own, own[0].signature(), &Way::signature) == std::ssize(own))
                ways[key] = own[0];
            continue;
        }
        try {
            std::vector<std::pair<const Piece *, Term>> parts;
            std::vector<Term> terms;
            for (std::size_t i = 0; i < own.size(); ++i) {
                const Shape &shape = shapeOf(pieces[i]);
                if (own[i].kind == Way::Kind::Keep)
                    throw Error("a rule keeps whole tensors");
                // A constant needs a tensor to take its dtype from, and any will do.
                Term constant = Term{{linked->from[0]}, {}, {}}.reshaped({-1}).sliced(0, 0, 1);
                constant = constant.then(step("repeat", {{"times", elementCount(shape)}})).reshaped(shape);
                terms.push_back(own[i].kind == Way::Kind::Link ? maker.termOf(own[i], shape)
                                                               : constant.then(own[i].ops.at(0)));
                parts.emplace_back(&pieces[i], terms.back());
            }
            const Shape &whole = m_student.weights().findTensor(key)->shape();
            if (whole[0] == std::ssize(terms) && terms[0].shape == Shape(whole.begin() + 1, whole.end()) &&
                pieces.back().starts[0] > 0 && areMembers(terms))
                ways[key] =
                    Way{.from = sideBySide(terms).from, .ops = terms[0].ops, .members = whole[0]}.then(
                        {step("stack", {{"dim", 0}, {"over", "e"}})});
            else if (const std::optional<Term> term = joinedPieces(std::move(parts), 0))
                ways[key] = {.from = term->from, .ops = term->ops};
        } catch (const Error &) {
            // The search for the whole goes on from the rest.
            continue;
        }
    }
    return ways;
}

} // namespace tensorgraft::proving
