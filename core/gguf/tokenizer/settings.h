#pragma once

#include "core/base/diagnostic.h"
#include "core/gguf/folder_source.h"
#include "core/gguf/tokenizer/vocabulary.h"
#include "core/model/config/token_ids.h"

// What tokenizer_config.json says beside a tokenizer's own file, and at times against it.
namespace tensorgraft::gguf {

using config::contentOf;

/// The special tokens that it names, in the order in which transformers gives ids to new ones.
Value::List specialTokensIn(const Value &settings);

/// Applies add_prefix_space, add_bos_token and add_eos_token to a vocabulary from tokenizer.json that has its
/// roles and chat templates. It is a problem where the versions of transformers differ and nothing settles
/// it.
void reconcile(const FolderSource &folder, const Value &settings, Vocabulary &vocabulary,
               Diagnostics &diagnostics);

} // namespace tensorgraft::gguf
