#pragma once

#include "core/formats/gguf/entries.h"

namespace tensorgraft::gguf {

/// A file's tokenizer, end tokens and chat templates as the files that transformers reads, like a recipe's
/// `output.files`. None for a file without a tokenizer. Throws Error for an unknown one.
Value::Map tokenizerFiles(const Entries &entries);

} // namespace tensorgraft::gguf
