// Cells with a layer, or a bare parameter, for each gate: `hf.kernel`, `W_xi`, `forget_gate.weight`.
#include "core/base/text.h"
#include "core/match/shapes/recurrent/cell.h"

namespace tensorgraft::matching {
namespace {

/// One way to read such names, as the cells of one kind have them.
struct Reading {
    const Conventions::CellKind *kind = nullptr;
    std::unordered_map<std::string, GateBlock> blocks;

    /// A name may start with `w` or `b` for what it is.
    const GateBlock *find(const std::string &spelled) const
    {
        auto found = blocks.find(spelled);
        if (found == blocks.end() && (spelled.starts_with('w') || spelled.starts_with('b')))
            found = blocks.find(spelled.substr(1));
        return found == blocks.end() ? nullptr : &found->second;
    }
};

Reading readingOf(const Conventions::CellKind &kind, bool gateFirst)
{
    Reading reading{&kind};
    for (std::int64_t gate = 0; gate < std::ssize(kind.gates); ++gate) {
        for (const std::string &word : kind.spellings[gate]) {
            for (const Operand operand : {Operand::Input, Operand::Hidden}) {
                for (const std::string &side :
                     conventions().recurrent.sides[static_cast<std::size_t>(operand)]) {
                    reading.blocks.try_emplace(gateFirst ? word + side : side + word,
                                               GateBlock{operand, gate});
                    reading.blocks.try_emplace(gateFirst ? word + '2' + side : side + '2' + word,
                                               GateBlock{operand, gate});
                }
            }
            reading.blocks[word] = {Operand::Input, gate};
        }
    }
    return reading;
}

const std::vector<Reading> &readings()
{
    static const std::vector<Reading> all = [] {
        std::vector<Reading> found;
        for (const Conventions::CellKind &kind : conventions().recurrent.kinds) {
            for (const bool gateFirst : {false, true})
                found.push_back(readingOf(kind, gateFirst));
        }
        return found;
    }();
    return all;
}

/// A tensor that could belong to a cell.
struct Candidate {
    std::size_t index = 0;
    /// The end of its name, and that without punctuation and filler.
    std::string_view ending;
    std::string spelled;
};

/// Empty for a vector that is not named as a bias, which may be a peephole.
std::string spelledAs(std::string_view ending, bool isBias)
{
    Words pieces = piecesOf(ending);
    if (pieces.empty() || (isBias && !hasWord(pieces, "bias") && !pieces.front().starts_with('b')))
        return {};
    std::erase_if(pieces,
                  [](const std::string &piece) { return hasWord(conventions().recurrent.filler, piece); });
    return joinText(pieces, "");
}

const Vocabulary::Leaf *leafOf(std::string_view name)
{
    const auto found = vocabulary().leaves.find(lastSegment(name));
    return found == vocabulary().leaves.end() || !found->second.affix ? nullptr : &found->second;
}

/// Sets the cell's sizes and layout; false unless all its shapes agree.
bool measure(Cell &cell, const Vocabulary::Leaf *leaf)
{
    const Shape &first = cell.kernels.front().shape;
    const bool isJoint = cell.joinsOperands();
    cell.size = isJoint ? std::ranges::min(first) : cell.kernels.back().shape.front();
    const bool isSquare = first[0] == first[1];
    const Layout named = leaf ? leaf->layout : Layout::Unknown;
    cell.guessesLayout = isSquare && named == Layout::Unknown;
    cell.layout = isSquare ? named : first[0] == cell.size ? Layout::OutputsFirst : Layout::OutputsLast;
    if (cell.guessesLayout)
        cell.layout = Layout::OutputsLast;
    const bool isFirst = cell.layout == Layout::OutputsFirst;
    cell.inputs = first[isFirst ? 1 : 0] - (isJoint ? cell.size : 0);
    const auto fits = [&](const CellTensor &kernel) {
        return kernel.shape ==
               (kernel.blocks.front().operand == Operand::Hidden ? Shape{cell.size, cell.size} : first);
    };
    return cell.size > 0 && cell.inputs > 0 && first[isFirst ? 0 : 1] == cell.size &&
           std::ranges::all_of(cell.kernels, fits) &&
           std::ranges::all_of(cell.biases,
                               [&](const CellTensor &bias) { return bias.shape == Shape{cell.size}; });
}

std::optional<Cell> cellOf(const std::vector<Entry> &entries, const std::vector<Candidate> &candidates,
                           const Reading &reading)
{
    std::map<std::pair<bool, GateBlock>, const Candidate *> slots;
    for (const Candidate &candidate : candidates) {
        const GateBlock *block = reading.find(candidate.spelled);
        if (block &&
            !slots.try_emplace({entries[candidate.index].tensor->rank() == 1, *block}, &candidate).second)
            return std::nullopt;
    }
    Cell cell{.kind = reading.kind, .position = candidates.front().index};
    bool followsFormula = true;
    for (const auto &[slot, candidate] : slots) {
        const Entry &entry = entries[candidate->index];
        (slot.first ? cell.biases : cell.kernels)
            .push_back({entry.key, entry.tensor->shape(), {slot.second}});
        cell.spelling.append(candidate->ending).append(" ");
        const std::string &spelled = candidate->spelled;
        followsFormula =
            followsFormula && (slot.first || hasWord(conventions().recurrent.formula,
                                                     spelled.substr(spelled.starts_with('w') ? 1 : 0)));
    }
    const bool isJoint = std::ssize(cell.kernels) == cell.gates() &&
                         cell.kernels.back().blocks.front().operand == Operand::Input;
    if (!isJoint && std::ssize(cell.kernels) != 2 * cell.gates())
        return std::nullopt;
    for (std::size_t i = 0; isJoint && i < cell.kernels.size(); ++i)
        cell.kernels[i].blocks.front().operand = Operand::Both;
    if (!measure(cell, leafOf(slots.begin()->second->ending)))
        return std::nullopt;
    if (cell.isGru()) {
        // One product of both operands leaves no place for a reset after it.
        cell.reset = isJoint          ? Cell::Reset::Before
                     : followsFormula ? Cell::Reset::After
                                      : Cell::Reset::Unknown;
        cell.guessesFormula = !followsFormula;
    }
    return cell;
}

} // namespace

Cells cellsOfGateLayers(const std::vector<Entry> &entries, const Words &names, const Context &context)
{
    // Most endings repeat from block to block.
    std::array<std::unordered_map<std::string_view, std::string>, 2> spellings;
    std::map<std::pair<int, std::string_view>, std::vector<Candidate>> groups;
    for (std::size_t i = 0; i < names.size(); ++i) {
        context.throwIfStopped();
        const Tensor &tensor = *entries[i].tensor;
        if (tensor.rank() == 0 || tensor.rank() > 2 || !isFloating(tensor.dtype()))
            continue;
        std::string_view cell = leafOf(names[i]) ? parentOf(names[i]) : names[i];
        // A gate may be a module of two layers, or one of a module's gates.
        for (int depth = 1; depth <= 2 && !cell.empty(); ++depth) {
            cell = parentOf(cell);
            const std::string_view ending =
                std::string_view(names[i]).substr(cell.empty() ? 0 : cell.size() + 1);
            const auto [at, isNew] = spellings[tensor.rank() - 1].try_emplace(ending);
            if (isNew) {
                const std::string spelled = spelledAs(ending, tensor.rank() == 1);
                if (std::ranges::any_of(readings(),
                                        [&](const Reading &reading) { return reading.find(spelled); }))
                    at->second = spelled;
            }
            if (!at->second.empty())
                groups[{depth, cell}].push_back({i, ending, at->second});
        }
    }
    Cells cells;
    for (const auto &[place, candidates] : groups) {
        context.throwIfStopped();
        for (const Reading &reading : readings()) {
            if (std::optional<Cell> cell = cellOf(entries, candidates, reading)) {
                cell->name = place.second;
                cells.push_back(std::move(*cell));
                break;
            }
        }
    }
    return cells;
}

} // namespace tensorgraft::matching
