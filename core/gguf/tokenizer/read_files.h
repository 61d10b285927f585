#pragma once

#include "core/formats/gguf/entries.h"
#include "core/gguf/folder_source.h"

namespace tensorgraft::gguf {

/// Adds the folder's tokenizer, with a token for each of the embedding's `rows`, and its chat templates. That
/// includes `general.name`, by which llama.cpp treats some tokens. Throws Error for a tokenizer that it
/// lacks.
void addTokenizer(const FolderSource &folder, std::int64_t rows, Entries &entries, Diagnostics &diagnostics);

} // namespace tensorgraft::gguf
