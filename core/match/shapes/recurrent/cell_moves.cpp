#include "core/match/shapes/recurrent/cell_moves.h"

#include "core/base/text.h"

#include <fmt/core.h>

namespace tensorgraft::matching {
namespace {

using CellTensors = std::vector<const CellTensor *>;
using Blocks = std::vector<GateBlock>;
/// For each block of the result, the blocks whose sum it is.
using Sums = std::vector<Numbers>;

CellTensors those(const std::vector<CellTensor> &tensors,
                  const std::function<bool(const GateBlock &)> &wanted)
{
    CellTensors found;
    for (const CellTensor &tensor : tensors) {
        if (wanted(tensor.blocks.front()))
            found.push_back(&tensor);
    }
    return found;
}

Blocks blocksOf(const CellTensors &tensors)
{
    Blocks blocks;
    for (const CellTensor *tensor : tensors)
        blocks.insert(blocks.end(), tensor->blocks.begin(), tensor->blocks.end());
    return blocks;
}

/// Whether the tensors are the two operands' kernels, and not several gates'.
bool differInOperand(const CellTensors &tensors)
{
    return tensors.front()->blocks.front().operand != tensors.back()->blocks.front().operand;
}

std::size_t outputAxisOf(const Cell &cell)
{
    return cell.layout == Layout::OutputsFirst ? 0 : 1;
}

void add(CellMove &move, OpStep op, const char *done = nullptr)
{
    move.ops.push_back(std::move(op));
    if (done && !hasWord(move.done, done))
        move.done.emplace_back(done);
}

void reorder(CellMove &move, const Numbers &order, std::size_t axis)
{
    if (!std::ranges::is_sorted(order))
        add(move, step("swap_blocks", {{"order", Value::listOf(order)}, {"dim", axis}}), "gates reordered");
}

class Mover {
public:
    Mover(const Cell &from, const Cell &to) : m_from(from), m_to(to) {}

    CellMove ofKernels(const CellTensors &from, const CellTensors &to) const;
    void addBiases(const CellTensors &from, const CellTensors &to, std::vector<CellMove> &moves) const;

private:
    CellMove begin(const CellTensors &from, const CellTensors &to) const;
    void finish(CellMove &move, const CellTensors &to) const;
    static void negateUpdate(CellMove &move, const Cell &cell, const CellTensors &tensors);
    Sums sumsFor(const Blocks &from, const Blocks &to) const;
    CellMove ofBiases(const CellTensors &from, const CellTensors &to) const;

    const Cell &m_from;
    const Cell &m_to;
};

/// 1 - sigmoid(x) is sigmoid(-x).
void Mover::negateUpdate(CellMove &move, const Cell &cell, const CellTensors &tensors)
{
    Words parts;
    for (std::size_t part = 0; cell.negatesUpdate && part < tensors.size(); ++part) {
        if (tensors[part]->blocks.front().gate == cell.kind->gate("update"))
            parts.push_back(fmt::format("part == {}", part));
    }
    if (!parts.empty())
        move.ops.push_back(
            {.name = "negate", .when = parts.size() == tensors.size() ? "" : joinText(parts, " or ")});
}

CellMove Mover::begin(const CellTensors &from, const CellTensors &to) const
{
    CellMove move;
    for (const CellTensor *tensor : from)
        move.from.push_back(tensor->key);
    for (const CellTensor *tensor : to)
        move.to.push_back(tensor->key);
    if (m_from.directions > 1)
        add(move, step("select", {{"dim", 0}, {"indices", Value::List{m_from.direction}}}));
    if (m_from.directions > 0)
        add(move, step("squeeze", {{"dim", 0}}));
    negateUpdate(move, m_from, from);
    return move;
}

void Mover::finish(CellMove &move, const CellTensors &to) const
{
    negateUpdate(move, m_to, to);
    if (m_to.directions > 0)
        add(move, step("unsqueeze", {{"dim", 0}}));
}

CellMove Mover::ofKernels(const CellTensors &from, const CellTensors &to) const
{
    CellMove move = begin(from, to);
    const auto swapOperands = [&](const Cell &cell, const Numbers &sizes) {
        if (cell.hasStateFirst)
            add(move,
                step("swap_blocks", {{"dim", 1 - outputAxisOf(cell)}, {"sizes", Value::listOf(sizes)}}));
    };
    const auto gatesOf = [](const CellTensors &tensors) {
        return differInOperand(tensors) ? tensors.front()->blocks : blocksOf(tensors);
    };
    const std::size_t was = outputAxisOf(m_from);
    const std::size_t wanted = outputAxisOf(m_to);
    if (from.size() > 1)
        add(move, step("concat", {{"dim", differInOperand(from) ? 1 - was : was}}), "fused");
    swapOperands(m_from, {m_from.size, m_from.inputs});
    const Blocks present = gatesOf(from);
    Numbers order;
    for (const GateBlock &block : gatesOf(to))
        order.push_back(std::ranges::find(present, block.gate, &GateBlock::gate) - present.begin());
    reorder(move, order, was);
    if (was != wanted)
        add(move, step("permute", {{"order", Value::List{1, 0}}}), "transposed");
    swapOperands(m_to, {m_to.inputs, m_to.size});
    if (differInOperand(to))
        add(move, step("split", {{"dim", 1 - wanted}, {"sizes", Value::List{m_to.inputs, m_to.size}}}),
            "split");
    else if (to.size() > 1)
        add(move, step("split", {{"dim", wanted}}), "split");
    finish(move, to);
    return move;
}

/// A gate adds both its biases, so either may stand in for the other. Only the hidden one of a GRU's
/// candidate is multiplied by the reset gate.
Sums Mover::sumsFor(const Blocks &from, const Blocks &to) const
{
    const bool keepsApart =
        m_from.isGru() && m_from.reset != Cell::Reset::Before && m_to.reset != Cell::Reset::Before;
    Sums sums(to.size());
    for (std::int64_t i = 0; i < std::ssize(from); ++i) {
        auto place = std::ranges::find(to, from[i]);
        if (place == to.end() && !(keepsApart && from[i].gate == m_from.kind->gate("candidate")))
            place = std::ranges::find(to, from[i].gate, &GateBlock::gate);
        if (place != to.end())
            sums[place - to.begin()].push_back(i);
    }
    return sums;
}

/// Lays all the blocks out in a row, with zeros for those that are lacking, as the first terms of the sums,
/// the second terms, and what is lost.
CellMove Mover::ofBiases(const CellTensors &from, const CellTensors &to) const
{
    CellMove move = begin(from, to);
    const auto holdsRows = [](const Cell &cell, const CellTensors &tensors) {
        return cell.directions == 0 && tensors.front()->shape.size() > 1;
    };
    Sums sums = sumsFor(blocksOf(from), blocksOf(to));
    auto count = std::ssize(blocksOf(from));
    const bool keepsShape = from.size() == 1 && to.size() == 1 &&
                            from.front()->blocks == to.front()->blocks &&
                            holdsRows(m_from, from) == holdsRows(m_to, to);
    if (holdsRows(m_from, from) && !keepsShape)
        add(move, step("reshape", {{"shape", Value::List{-1}}}));
    const auto addsHalves = [&](const Numbers &terms) {
        return terms.size() == 2 && terms[1] - terms[0] == count / 2;
    };
    if (from.size() == 2 && std::ranges::all_of(sums, addsHalves)) {
        add(move, step("combine", {{"operation", "add"}}), "biases summed");
        count /= 2;
        std::ranges::for_each(sums, [](Numbers &terms) { terms.pop_back(); });
    } else if (from.size() > 1) {
        add(move, step("concat", {{"dim", 0}}), "fused");
    }
    const std::size_t depth = std::ranges::max(sums, {}, &Numbers::size).size();
    Numbers order;
    std::int64_t padded = count;
    for (std::size_t term = 0; term < depth; ++term) {
        for (const Numbers &terms : sums)
            order.push_back(term < terms.size() ? terms[term] : padded++);
    }
    const std::int64_t kept = std::ssize(order);
    for (std::int64_t block = 0; block < count; ++block) {
        if (std::ranges::count(order, block) == 0)
            order.push_back(block);
    }
    if (padded > count)
        add(move, step("pad", {{"dim", 0}, {"after", (padded - count) * m_from.size}}), "with zeros");
    reorder(move, order, 0);
    move.losesBias = kept < std::ssize(order);
    if (move.losesBias)
        add(move, step("slice", {{"dim", 0}, {"stop", kept * m_from.size}}));
    if (depth > 1) {
        add(move, step("split", {{"dim", 0}, {"parts", 2}}));
        add(move, step("combine", {{"operation", "add"}}), "biases summed");
    }
    if (to.size() > 1)
        add(move, step("split", {{"dim", 0}}), "split");
    if (holdsRows(m_to, to) && !keepsShape)
        add(move, step("reshape", {{"shape", Value::List{2, -1}}}));
    finish(move, to);
    return move;
}

void Mover::addBiases(const CellTensors &from, const CellTensors &to, std::vector<CellMove> &moves) const
{
    const auto isAlike = [](const CellTensor *a, const CellTensor *b) {
        return std::ranges::is_permutation(a->blocks, b->blocks);
    };
    if (std::ranges::all_of(sumsFor(blocksOf(from), blocksOf(to)), &Numbers::empty)) {
        for (const CellTensor *zeros : to)
            moves.push_back({.to = {zeros->key}});
    } else if (std::ranges::equal(from, to, isAlike)) {
        for (std::size_t i = 0; i < from.size(); ++i)
            moves.push_back(ofBiases({from[i]}, {to[i]}));
    } else {
        moves.push_back(ofBiases(from, to));
    }
}

} // namespace

std::vector<CellMove> movesBetween(const Cell &from, const Cell &to)
{
    const Mover mover(from, to);
    const bool byGate = !from.isFused() && !to.isFused();
    const bool byOperand = !from.joinsOperands() && !to.joinsOperands();
    std::vector<CellMove> moves;
    for (std::int64_t gate = 0; gate < (byGate ? from.gates() : 1); ++gate) {
        const auto hasGate = [&](const GateBlock &block) { return !byGate || block.gate == gate; };
        for (const Operand operand :
             byOperand ? std::vector{Operand::Input, Operand::Hidden} : std::vector{Operand::Both}) {
            const auto wanted = [&](const GateBlock &block) {
                return hasGate(block) && (!byOperand || block.operand == operand);
            };
            moves.push_back(mover.ofKernels(those(from.kernels, wanted), those(to.kernels, wanted)));
        }
        mover.addBiases(those(from.biases, hasGate), those(to.biases, hasGate), moves);
    }
    return moves;
}

} // namespace tensorgraft::matching
