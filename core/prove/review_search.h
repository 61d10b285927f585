#pragma once

#include "core/prove/review.h"

namespace tensorgraft::proving {

/// Searches from the recipe's links, and afresh if that fails. Tells the request's listener as it goes.
ProofReport searchFromPlan(const ReviewRequest &request, const Context &context);

} // namespace tensorgraft::proving
