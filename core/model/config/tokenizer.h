#pragma once

#include "core/model/config/folder_texts.h"

#include <unordered_set>

namespace tensorgraft::config {

/// The tokens of a folder's tokenizer, from all the files that list some.
class Tokenizer {
public:
    /// Whether the subfolder has one, of whatever kind.
    static bool isIn(const FolderTexts &files, const std::string &prefix);
    /// The subfolder with the tokenizer of the network at `prefix`, which in a pipeline is another.
    static std::string prefixFor(const FolderTexts &files, const std::string &prefix);

    /// Throws Error when there is none, or its files do not tell its ids.
    Tokenizer(FolderTexts &files, std::string prefix);

    /// One more than its highest id.
    std::int64_t size() const { return m_size; }
    bool isFromRecipe() const { return m_isFromRecipe; }
    const std::unordered_map<std::string, std::int64_t> &ids() const { return m_tokens; }
    /// Those that are matched whole, each with its settings or null.
    const std::unordered_map<std::string, Value> &addedTokens() const { return m_added; }

    /// Those that it lacks, each once. They would get the ids from size() on. Throws Error when the library
    /// would give them others.
    std::vector<std::string> lacking(const std::vector<std::string> &tokens) const;
    /// Writes the files that must know of them. Without `settings`, each is matched as it is spelled, and is
    /// not special.
    void add(const std::vector<std::string> &lacking, const std::unordered_map<std::string, Value> &settings);

private:
    void note(const std::string &token, const Value &id);
    /// One that a file lists beside the vocabulary. `settings` may be null.
    void noteAdded(const char *file, const std::string &token, const Value &id, const Value &settings);
    Value readJson(const std::string &name);

    FolderTexts &m_files;
    std::string m_prefix;
    std::unordered_map<std::string, std::int64_t> m_tokens;
    std::unordered_map<std::string, Value> m_added;
    std::unordered_set<std::int64_t> m_ids;
    std::int64_t m_size = 0;
    /// Those that the configs name, and the library adds by itself if they are not there.
    std::vector<std::string> m_special;
    struct Added {
        std::string token;
        Value settings;
        std::set<std::string> files;
    };
    /// By id, those that the vocabulary's own file lacks.
    std::map<std::int64_t, Added> m_beyond;
    /// One whose id the files disagree on.
    std::optional<std::string> m_disputed;
    bool m_listsAddedInConfig = false;
    bool m_isFromRecipe = false;
};

} // namespace tensorgraft::config
