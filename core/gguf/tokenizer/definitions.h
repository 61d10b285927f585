#pragma once

#include "core/base/value.h"

// llama.cpp knows a tokenizer's way of splitting text by a name, and transformers by its steps.
// resources/gguf/tokenizers.yaml has both. Each throws Error, and says what it found, for one that is not
// there.
namespace tensorgraft::gguf {

/// For what a tokenizer.json holds.
const Value &definitionOf(const Value &tokenizer);
/// For what a file's entries say. `variant` may be empty, and `addsSpace` matters only to pieces.
const Value &definitionNamed(const std::string &model, const std::string &name, const std::string &variant,
                             bool addsSpace);

/// The steps of a tokenizer.json's stage, such as `normalizer`, out of any sequences.
Value::List stepsOf(const Value &tokenizer, std::string_view stage);

} // namespace tensorgraft::gguf
