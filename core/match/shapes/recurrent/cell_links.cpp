#include "core/match/shapes/recurrent/cell_links.h"

#include "core/base/text.h"
#include "core/match/shapes/recurrent/cell_moves.h"
#include "core/match/shapes/recurrent/cell_pairs.h"

#include <fmt/core.h>

namespace tensorgraft::matching {
namespace {

/// Something about a cell that is a guess, and the cells that the other guesses give.
struct Guess {
    Doubt::Kind kind = Doubt::Kind::ElementOrder;
    const char *text = "";
    Cells others;
    /// Whether it also bears on the links that no other guess changes.
    bool isAboutAll = false;
};

Cells withOtherOrders(const Cell &cell)
{
    Numbers order;
    for (const GateBlock &block : cell.kernels.front().blocks)
        order.push_back(block.gate);
    Cells others;
    while (std::ranges::next_permutation(order).found) {
        Cell &other = others.emplace_back(cell);
        for (auto *tensors : {&other.kernels, &other.biases}) {
            for (CellTensor &tensor : *tensors)
                std::ranges::for_each(tensor.blocks,
                                      [&](GateBlock &block) { block.gate = order[block.gate]; });
        }
    }
    return others;
}

std::vector<Guess> guessesAbout(const Cell &cell)
{
    const auto changed = [&](const auto &change) {
        Cells others = {cell};
        change(others.front());
        return others;
    };
    using enum Doubt::Kind;
    std::vector<Guess> guesses;
    if (cell.guessesOrder)
        guesses.push_back(
            {PartOrder, "the names do not say in which order the gates are fused", withOtherOrders(cell)});
    if (cell.guessesLayout)
        guesses.push_back({Layout, "the matrix is square, and nothing shows whether it must be transposed",
                           changed([](Cell &other) { other.layout = Layout::OutputsFirst; })});
    if (cell.joinsOperands())
        guesses.push_back({PartOrder, "each gate is taken to read the input first and then the state",
                           changed([](Cell &other) { other.hasStateFirst = true; })});
    if (cell.guessesFormula)
        guesses.push_back(
            {ElementOrder,
             "GRUs differ in whether they reset the state before or after its product "
             "(`reset_after`), and in what the update gate keeps",
             cell.isFused() ? Cells() : changed([](Cell &other) { other.negatesUpdate = true; }), true});
    return guesses;
}

/// For each of the moves.
std::vector<Doubts> doubtsAbout(const CellPair &pair, const std::vector<CellMove> &moves)
{
    std::vector<Doubts> doubts(moves.size(), pair.doubt ? Doubts{*pair.doubt} : Doubts());
    for (const Cell *rival : pair.rivals) {
        for (const CellMove &other : movesBetween(*rival, *pair.to)) {
            const auto same = std::ranges::find(moves, other.to, &CellMove::to);
            if (same != moves.end() && !other.from.empty())
                doubts[same - moves.begin()].front().alternatives.push_back(
                    {Alternative::Kind::Keys,
                     other.ops,
                     {other.from.begin(), other.from.end()},
                     {other.to.begin(), other.to.end()}});
        }
    }
    for (const Side side : {Source, Target}) {
        const Cell &cell = side == Source ? *pair.from : *pair.to;
        for (const Guess &guess :
             pair.from->spelling == pair.to->spelling ? std::vector<Guess>() : guessesAbout(cell)) {
            Doubts own(moves.size(), {guess.kind, guess.text});
            for (const Cell &other : guess.others) {
                const auto changed =
                    side == Source ? movesBetween(other, *pair.to) : movesBetween(*pair.from, other);
                for (std::size_t i = 0; i < moves.size(); ++i) {
                    if (!sameSteps(changed[i].ops, moves[i].ops))
                        own[i].alternatives.push_back({.ops = changed[i].ops});
                }
            }
            for (std::size_t i = 0; i < moves.size(); ++i) {
                if (guess.isAboutAll || !own[i].alternatives.empty())
                    doubts[i].push_back(std::move(own[i]));
            }
        }
    }
    for (std::size_t i = 0; i < moves.size(); ++i) {
        if (moves[i].losesBias)
            doubts[i].push_back({Doubt::Kind::Dropped,
                                 "the target's cell has no place for a part of this bias, such "
                                 "as a GRU's inside its reset gate, so that part is lost"});
    }
    return doubts;
}

std::optional<Mismatch> mismatchOf(const Cell &from, const Cell &to)
{
    if (from.reset == to.reset || from.reset == Cell::Reset::Unknown || to.reset == Cell::Reset::Unknown)
        return std::nullopt;
    const auto when = [](const Cell &cell) { return cell.reset == Cell::Reset::Before ? "before" : "after"; };
    const Keys sources = from.keys();
    const Keys targets = to.keys();
    return Mismatch{fmt::format("a GRU that resets its state {} the product against one that does so {} it "
                                "(`reset_after` in Keras): another function, which no weights can match",
                                when(from), when(to)),
                    {sources.begin(), sources.end()},
                    {targets.begin(), targets.end()}};
}

bool hasAny(const KeySet &set, const Keys &keys)
{
    return std::ranges::any_of(keys, [&](std::string_view key) { return set.contains(key); });
}

bool hasAll(const KeySet &set, const Keys &keys)
{
    return std::ranges::all_of(keys, [&](std::string_view key) { return set.contains(key); });
}

void addLinks(const CellPair &pair, const Taken &taken, TensorLinks &links, Keys &zeros)
{
    const std::vector<CellMove> moves = movesBetween(*pair.from, *pair.to);
    const std::vector<Doubts> doubts = doubtsAbout(pair, moves);
    for (std::size_t i = 0; i < moves.size(); ++i) {
        const CellMove &move = moves[i];
        if (hasAny(taken.targets, move.to) || (pair.from->directions < 2 && hasAny(taken.sources, move.from)))
            continue;
        if (move.from.empty()) {
            zeros.push_back(move.to.front());
            continue;
        }
        const LinkMethod method{move.ops, joinText(move.done, ", "), pair.evidence, doubts[i],
                                pair.from->direction + 1 < pair.from->directions};
        links.push_back({move.from, move.to, std::make_shared<LinkMethod>(method)});
    }
}

} // namespace

void CellFindings::release(Taken &taken) const
{
    std::ranges::for_each(withheld.sources, [&](std::string_view key) { taken.sources.erase(key); });
    std::ranges::for_each(withheld.targets, [&](std::string_view key) { taken.targets.erase(key); });
}

CellFindings linkCells(const ModelPair &models, const std::array<std::vector<Entry>, 2> &entries,
                       const TensorLinks &known, TensorLinks &links, Taken &taken, const Context &context)
{
    std::array<Cells, 2> cells = {cellsIn(entries[Source], context)};
    if (cells[Source].empty())
        return {};
    cells[Target] = cellsIn(entries[Target], context);
    // A link makes whole tensors of one cell.
    std::erase_if(cells[Target], [](const Cell &cell) { return cell.directions > 1; });
    TensorLinks guides = known;
    guides.insert(guides.end(), links.begin(), links.end());
    Taken learned;
    learned.add(links);

    CellFindings findings;
    Taken &paired = findings.withheld;
    TensorLinks own;
    for (const CellPair &pair : pairCells(models, cells, guides, context)) {
        context.throwIfStopped();
        const Keys sources = pair.from->keys();
        const Keys targets = pair.to->keys();
        if (hasAll(learned.sources, sources) && hasAll(learned.targets, targets))
            continue;
        paired.sources.insert(sources.begin(), sources.end());
        paired.targets.insert(targets.begin(), targets.end());
        if (auto mismatch = mismatchOf(*pair.from, *pair.to))
            findings.mismatches.push_back(std::move(*mismatch));
        else
            addLinks(pair, taken, own, findings.zeros);
    }
    std::erase_if(links, [&](const TensorLink &link) {
        return hasAny(paired.sources, link.from) || hasAny(paired.targets, link.to);
    });
    links.insert(links.end(), own.begin(), own.end());
    taken.add(own);
    taken.targets.insert(findings.zeros.begin(), findings.zeros.end());
    std::erase_if(paired.sources, [&](std::string_view key) { return !taken.sources.insert(key).second; });
    std::erase_if(paired.targets, [&](std::string_view key) { return !taken.targets.insert(key).second; });
    return findings;
}

} // namespace tensorgraft::matching
