#pragma once

#include "core/prove/repair/alignment.h"
#include "core/prove/trace/hints.h"

// Other ways for layers that are chosen already. Sketches cannot see roles or orders until a later op does.
namespace tensorgraft::proving {

using Suspects = std::vector<const Layer *>;

/// The chosen layers that lead to these nodes without another product between, the nearest first.
Suspects suspectsBefore(const std::vector<NodeId> &nodes, const Alignment &alignment);

/// Of the student's code on that side of the layer, and of the teacher's beside its counterpart.
Hints hintsFor(const Layer &layer, const Layer *counterpart, Dataflow::Direction direction,
               const Alignment &alignment);

/// Square matrices are transposed. A recurrent cell's shows that only at its second step.
Candidates transpositions(const Suspects &suspects, const Alignment &alignment);

/// Each without one kind of op that reorders, which may be all that is wrong.
std::vector<Ways> withoutAnOrder(const Ways &ways);

Ways without(std::string_view op, Ways ways);

/// `ways`, ending in the ops that reorder at the end of `chosen`.
Ways withOrdersOf(const Ways &chosen, Ways ways);

/// With rotary orders for fewer and larger heads, of which only a part moves. Queries and keys agree whatever
/// is done to both where nothing is turned, and the weights should not change there.
std::vector<Ways> withFewerTurned(const Ways &ways, const Rooted &student);

struct CostRange {
    double least = 0;
    double most = 0;
};

/// `ways` are the layer's. Its outputs get another order, alone or with those of the `others` that go with
/// them.
Candidates reorderedOutputs(const Layer &layer, const Ways &ways, const Suspects &others, const Hints &hints,
                            CostRange range, const Alignment &alignment);
/// Its inputs get another order, or its kernel is flipped.
Candidates reorderedInputs(const Layer &layer, const Ways &ways, const Hints &hints);
/// One is added to its bias or a part of it, or taken away: a forget gate's, or that of a scale.
Candidates offset(const Layer &layer, const Ways &ways, const Hints &hints);
/// A factor that one model's code applies, and the other's does not, goes into the weights.
Candidates rescaled(const Layer &layer, const Ways &ways, const Layer *counterpart,
                    const Alignment &alignment);

} // namespace tensorgraft::proving
