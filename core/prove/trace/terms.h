#pragma once

#include "core/checkpoint/root.h"
#include "core/match/evidence/steps.h"
#include "core/prove/trace/dataflow.h"

// Arithmetic on weights, written as the `from` and the `ops` of one rule.
namespace tensorgraft::proving {

using matching::step;
using matching::Steps;

struct Term {
    std::vector<std::string> from;
    Steps ops;
    Shape shape;
    /// While the last op is a reshape: the shape before it.
    std::optional<Shape> unshaped;

    std::int64_t count() const { return elementCount(shape); }
    /// Equal for equal terms.
    std::string signature() const;
    /// Whether it only puts the elements of one tensor in other places.
    bool isLayoutOnly() const;

    /// For an op that keeps the shape.
    Term then(OpStep op) const { return then(std::move(op), shape); }
    Term then(OpStep op, Shape result) const;
    Term reshaped(const Shape &wanted) const;
    Term permuted(const Shape &order) const;
    Term sliced(std::size_t axis, std::int64_t start, std::int64_t size) const;
    /// The axes stay, with size one.
    Term reduced(const char *op, const Shape &axes) const;
};

/// Its ops leave one tensor for each of the terms.
Term sideBySide(const std::vector<Term> &terms);
Term joined(const std::vector<Term> &terms, OpStep join, Shape result);
/// Element by element, with broadcasting.
Term combined(const char *operation, const Term &a, const Term &b);

/// Whether the op's `when` holds for the tensor at that position. Throws Error for any other condition.
bool appliesTo(const OpStep &op, std::size_t part);

/// The range of its input that a result of a cut is.
struct Cut {
    std::size_t axis;
    std::int64_t start;
    std::int64_t size;
    std::int64_t step = 1;
};

/// None for a value that no cut makes, or one with steps or bounds that are not known.
std::optional<Cut> cutOf(const Dataflow &flow, ValueId value);
/// The same, with steps too.
std::optional<Cut> steppedCutOf(const Dataflow &flow, ValueId value);

/// For a node that keeps the elements: the input's axis that goes to each place, before any reshaping.
std::optional<Shape> axisOrderOf(const GraphNode &node, std::size_t rank);

/// What the code makes of its weights before they meet the data.
class Terms {
public:
    Terms(const Dataflow &flow, const Rooted &weights);

    /// None for an active value, and for one that ops cannot make. Broadcasting is left out.
    std::optional<Term> of(ValueId value) const;
    std::optional<Term> ofArgument(const GraphNode &node, std::string_view name) const;

private:
    std::optional<Term> translated(const GraphNode &node, ValueId result) const;
    std::optional<Term> arithmetic(const GraphNode &node) const;
    std::optional<Term> exactly(ValueId value) const;

    const Dataflow &m_flow;
    std::unordered_map<ValueId, Term> m_terms;
};

/// The ops that undo a term's arithmetic. Empty where there is none, or it cannot be undone.
Steps undoing(const Term &term);

} // namespace tensorgraft::proving
