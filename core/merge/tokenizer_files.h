#pragma once

#include "core/io/folder.h"
#include "core/merge/member.h"
#include "core/merge/merge_config.h"
#include "core/model/config/token_ids.h"

// Reading the models' tokenizers, and giving the output the files of one.
namespace tensorgraft::merging {

using config::TokenIds;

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
