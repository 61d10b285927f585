#pragma once

#include "core/prove/repair/revisions.h"

namespace tensorgraft::proving {

/// Suspects of one shape change places, also with others that take the same input, and also with the branches
/// that lead to them.
Candidates exchanges(const Suspects &suspects, const Alignment &alignment);

} // namespace tensorgraft::proving
