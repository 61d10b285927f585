#pragma once

#include "core/match/evidence/tensor_link.h"
#include "core/match/structure/model_pair.h"

// For a target that holds the source's weights, as a published conversion does.
namespace tensorgraft::matching {

/// Links the tensors that are not taken by their values alone. Constants, and values that the source holds
/// twice, are left to the names. Unless `always`, finds none where the models share only a few.
TensorLinks linksByValues(ModelPair &models, const Taken &taken, bool always, const Context &context);

} // namespace tensorgraft::matching
