#pragma once

#include "core/gguf/tokenizer/vocabulary.h"

// GGUF has no entry for an added token that swallows the whitespace after it. llama.cpp gives that to nearly
// all added tokens of a model whose general.name has a certain word in it.
namespace tensorgraft::gguf {

constexpr const char *nameKey = "general.name";

/// The ids that llama.cpp treats so under such a name; none where it would then fail to load.
std::vector<std::size_t> strippingTokens(const Vocabulary &vocabulary);

bool namesStrippingModel(const std::string &name);
/// The name, changed as little as it takes for llama.cpp to strip or not.
std::string nameThatStrips(std::string name, bool strips);
/// A problem if the entries have a tokenizer, and their new name would change its tokens.
void checkRenaming(const std::string &former, const Entries &entries, Diagnostics &diagnostics);

} // namespace tensorgraft::gguf
