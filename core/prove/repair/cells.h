#pragma once

#include "core/prove/repair/alignment.h"

namespace tensorgraft::proving {

/// For the layer that takes a recurrent cell's state: what was done for the chosen one that takes its input,
/// and with that one's bias as it is, or as the sum of two. The first step would show no more than the
/// biases.
Candidates likeInputLayer(const Layer &recurrent, const Alignment &alignment);

} // namespace tensorgraft::proving
