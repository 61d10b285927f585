#pragma once

#include "core/model/config/folder_texts.h"
#include "core/model/config/weights.h"

namespace tensorgraft::config {

/// The tensors that have an entry for each token: embeddings, output layers and their biases.
struct TokenTables {
    std::int64_t rows = 0;
    /// Each with the axis of the tokens.
    std::vector<std::pair<std::string, std::size_t>> keys;
};

/// Throws Error when there is no embedding, or there are several sizes of them.
TokenTables tokenTablesOf(Weights weights, const Value &config);

/// By id.
using NewTokens = std::map<std::int64_t, std::string>;

/// It is a problem when a field has the id of a new token, unless the patch says so.
void checkNewIds(const NewTokens &tokens, ConfigFile &config, ConfigFile *generation);

/// Grows the tokenizer by those of `output.tokens` that it lacks. It is a problem when the output's `weights`
/// have no room.
NewTokens addTokens(const Value::List &entries, const Weights &weights, const Value &config,
                    FolderTexts &files);

} // namespace tensorgraft::config
