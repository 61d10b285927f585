#pragma once

#include "core/match/evidence/tensor_link.h"
#include "core/match/structure/model_pair.h"

namespace tensorgraft::matching {

/// A target that uses its token table as its head has no place for the source's own head. One that is a copy
/// of the table joins the `duplicates`. Any other joins the table's link through the op `tie`, which stops a
/// conversion unless their values are equal, and is taken. Returns a problem for each whose values differ.
Diagnostics tieLeftoverHeads(const ModelPair &models, const Rooted &target, TensorLinks &links,
                             KeySet &duplicates, Taken &taken, bool readsValues, const Context &context);

} // namespace tensorgraft::matching
