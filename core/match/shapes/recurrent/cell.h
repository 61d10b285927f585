#pragma once

#include "core/match/shapes/conventions.h"
#include "core/match/structure/layer_tree.h"

namespace tensorgraft::matching {

/// What a kernel multiplies. A bias counts with the kernel that it is added to.
enum class Operand { Input, Hidden, Both };

/// One gate's rows of a kernel or a bias.
struct GateBlock {
    Operand operand = Operand::Input;
    /// Its position in the cell's kind.
    std::int64_t gate = 0;

    auto operator<=>(const GateBlock &other) const = default;
};

struct CellTensor {
    std::string_view key;
    Shape shape;
    /// In the order in which it holds them.
    std::vector<GateBlock> blocks;
};

/// One direction of one recurrent layer.
struct Cell {
    /// Whether a GRU resets its state before or after multiplying it, which makes two functions.
    enum class Reset { Unknown, Before, After };

    /// With dots between the segments.
    std::string name;
    /// The endings of its keys. Cells that are spelled alike are taken to have the same code.
    std::string spelling;
    const Conventions::CellKind *kind = nullptr;
    std::int64_t inputs = 0;
    std::int64_t size = 0;
    Layout layout = Layout::Unknown;
    /// By operand, then by gate.
    std::vector<CellTensor> kernels;
    std::vector<CellTensor> biases;
    Reset reset = Reset::Unknown;
    /// Where its tensors stack directions along a first axis, their number and its own; otherwise 0.
    std::int64_t directions = 0;
    std::int64_t direction = 0;
    /// In the file.
    std::size_t position = 0;

    /// What is a guess, in a cell that no library wrote.
    bool guessesOrder = false;
    bool guessesLayout = false;
    bool guessesFormula = false;
    /// What else could be so: a kernel for both operands has the state first; the update gate lets the
    /// candidate in, where it usually keeps the state.
    bool hasStateFirst = false;
    bool negatesUpdate = false;

    std::int64_t gates() const { return std::ssize(kind->gates); }
    bool isGru() const { return kind->gate("reset") >= 0; }
    bool isFused() const { return std::ssize(kernels.front().blocks) == gates(); }
    bool joinsOperands() const { return kernels.front().blocks.front().operand == Operand::Both; }
    /// Of the kernels and the biases.
    std::vector<std::string_view> keys() const;
};

using Cells = std::vector<Cell>;

/// The cells that the names and shapes show, in the file's order.
Cells cellsIn(const std::vector<Entry> &entries, const Context &context);

/// Those with a layer for each gate, among tensors of those names, which have dots between their segments.
Cells cellsOfGateLayers(const std::vector<Entry> &entries, const Words &names, const Context &context);

} // namespace tensorgraft::matching
