#pragma once

#include "core/base/value.h"
#include "core/io/folder.h"

#include <unordered_map>

// Reading the tokenizer of a folder that is an input.
namespace tensorgraft::config {

struct TokenIds {
    std::unordered_map<std::string, std::int64_t> ids;
    /// By text, for those that are added to the vocabulary: whether it is special, and how it is matched.
    std::unordered_map<std::string, Value> added;

    /// A token with a gap in its place is null.
    std::vector<const std::string *> byId() const;
};

/// Empty where the folder has no tokenizer. Throws FileError for one whose ids cannot be told.
std::optional<TokenIds> tokenIdsIn(const FolderPtr &folder);

/// Empty where the folder lacks the file. Throws FileError.
std::optional<std::string> tokenizerText(const Folder &folder, const std::string &name,
                                         std::int64_t mostBytes);

/// A config gives a token as its text, or as a map with its settings. Empty for anything else.
std::string contentOf(const Value &token);

} // namespace tensorgraft::config
