#pragma once

#include "core/gguf/draft.h"

namespace tensorgraft::gguf {

struct Precision {
    /// The name of a mix, or empty.
    std::string quantize;
    /// A dtype was asked for, so blocks are not kept, though they decode to that very dtype.
    bool decodes = false;
};

/// Gives each tensor the type that it is stored in, and the file its `general.file_type`. `original` is the
/// GGUF file that the draft comes from, or null; what is still as it has it stays so, unless it is quantised.
void settlePrecision(FileDraft &draft, const Precision &wanted, const Checkpoint *original,
                     Diagnostics &diagnostics);

} // namespace tensorgraft::gguf
