#pragma once

#include "core/plan/plan.h"

namespace tensorgraft::gguf {

/// Whether it is a GGUF file that says what model it holds.
bool namesArchitecture(const Checkpoint &checkpoint);

/// From `stored`, a plan of such a file under its own names, the plan of a transformers folder with config
/// and tokenizer. What stands in the way is among its diagnostics.
Plan planFolder(const Plan &stored, const Checkpoint &output, std::optional<DType> dtype,
                const Context &context);

} // namespace tensorgraft::gguf
