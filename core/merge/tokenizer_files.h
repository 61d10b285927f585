#pragma once

#include "core/io/folder.h"
#include "core/merge/member.h"
#include "core/merge/merge_config.h"

// Reading the models' tokenizers, and giving the output the files of one.
namespace tensorgraft::merging {

struct TokenIds {
    std::unordered_map<std::string, std::int64_t> ids;
    /// By text, for those that are added to the vocabulary: whether it is special, and how it is matched.
    std::unordered_map<std::string, Value> added;

    /// A token with a gap in its place is null.
    std::vector<const std::string *> byId() const;
};

/// Empty where the folder has no tokenizer. Throws FileError for one whose ids cannot be told.
std::optional<TokenIds> tokenIdsIn(const FolderPtr &folder);
/// Null for a model without a config, whose neighbours may be anything.
FolderPtr tokenizerFolderOf(const Member &member);
/// False where either lacks it.
bool haveSameFile(const Folder &a, const Folder &b, const std::string &name);
/// Whether all the files that give ids are equal, byte for byte.
bool haveSameTokenizer(const Folder &a, const Folder &b);

/// Makes the recipe write that folder's tokenizer, and its ids of special tokens, in place of the model's.
void replaceTokenizer(const Member &model, const Folder &folder, const TokenIds &ids, Recipe::Output &output);
/// The config's `chat_template`. `folder` has the output's tokenizer, and may be null.
void setChatTemplate(const MergeConfig &config, const Members &members, const FolderPtr &folder,
                     Recipe::Output &output);

} // namespace tensorgraft::merging
