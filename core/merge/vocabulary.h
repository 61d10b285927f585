#pragma once

#include "core/merge/tokenizer_files.h"

namespace tensorgraft::merging {

/// The output's tokens, and the row that each model has for each.
class Vocabulary {
public:
    /// For a config with a `tokenizer`. Adds its files and tokens to the recipe. Throws Error.
    Vocabulary(const MergeConfig &config, const Members &members, Recipe &recipe);

    /// Whose tokenizer the output has.
    const FolderPtr &folder() const { return m_folder; }
    /// The op that gives the tables of the slice's first `count` sources these tokens; empty where they have
    /// them.
    std::optional<OpStep> alignment(const Slice &slice, std::size_t count, std::size_t axis) const;

private:
    /// Empty where the model lacks the token, or has no row for it.
    std::optional<std::int64_t> rowOf(std::size_t model, const Value &token) const;
    void add(const std::string &token, const Value &settings, Value::List &added);
    Value runsOf(std::size_t model) const;

    const MergeConfig &m_config;
    const Members &m_members;
    FolderPtr m_folder;
    /// For each model. Equal tokenizers share theirs.
    std::vector<std::shared_ptr<const TokenIds>> m_ids;
    /// By the output's id; empty for a gap.
    std::vector<std::string> m_tokens;
    std::unordered_map<std::string, std::int64_t> m_outputIds;
    /// For each model: its runs of rows, or the placeholder of a `let` that holds them.
    Value::List m_runs;
};

/// Whether a vocabulary gives a `let` such a name.
bool namesRunsOfRows(std::string_view let);

/// For a merge that keeps each model's ids: a problem where one id stands for different tokens.
Diagnostics checkTokenizersAgree(const MergeConfig &config, const Members &members);
std::string adviceOnTokenizers(const MergeConfig &config);

} // namespace tensorgraft::merging
