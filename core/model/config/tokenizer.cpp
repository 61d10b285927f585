#include "core/model/config/tokenizer.h"

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/model/config/json_text.h"
#include "core/model/config/known.h"
#include "core/model/config/token_ids.h"

#include <fmt/core.h>

#include <array>

namespace tensorgraft::config {
namespace {

constexpr const char *wholeName = "tokenizer.json";
constexpr const char *configName = "tokenizer_config.json";
constexpr const char *addedName = "added_tokens.json";

void collectTokens(const Value &value, std::vector<std::string> &tokens)
{
    if (std::string token = contentOf(value); !token.empty())
        tokens.push_back(std::move(token));
    for (const Value &item : value.isList() ? value.asList() : Value::List())
        collectTokens(item, tokens);
}

} // namespace

bool Tokenizer::isIn(const FolderTexts &files, const std::string &prefix)
{
    return std::ranges::any_of(std::array{wholeName, configName, "vocab.json", "vocab.txt"},
                               [&](const char *name) { return files.has(prefix + name); });
}

std::string Tokenizer::prefixFor(const FolderTexts &files, const std::string &prefix)
{
    for (const Field &folder : known("tokenizer_folders").asMap()) {
        // One component alone is written without its neighbours.
        if (files.base().empty() && prefix.starts_with(folder.name) && !isIn(files, prefix))
            return folder.value.asText() + prefix.substr(folder.name.size());
    }
    return prefix;
}

Value Tokenizer::readJson(const std::string &name)
{
    m_isFromRecipe |= m_files.isFromRecipe(m_prefix + name);
    return m_files.has(m_prefix + name) ? parseJson(m_files.read(m_prefix + name)) : Value(Value::Map());
}

void Tokenizer::note(const std::string &token, const Value &id)
{
    if (id.asInteger() < 0 || id.asInteger() > INT32_MAX)
        throw Error(fmt::format("{} has the id {}", describe(Value(token)), describe(id)));
    m_tokens.emplace(token, id.asInteger());
    m_ids.insert(id.asInteger());
    m_size = std::max(m_size, id.asInteger() + 1);
}

void Tokenizer::noteAdded(const char *file, const std::string &token, const Value &id, const Value &settings)
{
    const auto listed = m_tokens.find(token);
    if (listed == m_tokens.end() ? m_ids.contains(id.asInteger()) : listed->second != id.asInteger())
        m_disputed = token;
    else if (listed == m_tokens.end())
        m_beyond[id.asInteger()].token = token;
    if (const auto added = m_beyond.find(id.asInteger()); added != m_beyond.end()) {
        added->second.settings = settings;
        added->second.files.insert(file);
    }
    note(token, id);
    if (Value &known = m_added[token]; known.isNull())
        known = settings;
}

Tokenizer::Tokenizer(FolderTexts &files, std::string prefix) : m_files(files), m_prefix(std::move(prefix))
{
    const auto has = [&](const char *name) { return files.has(m_prefix + name); };
    if (!isIn(files, m_prefix))
        throw Error("there is no tokenizer beside the weights");
    if (!has(wholeName) && !has("vocab.json") && !has("vocab.txt"))
        throw Error(
            "the tokenizer has no tokenizer.json, vocab.json or vocab.txt; load it with transformers and "
            "save it, which writes one");
    const char *name = has(wholeName) ? wholeName : has("vocab.json") ? "vocab.json" : "vocab.txt";
    const auto noteAll = [&](const Value &ids) {
        for (const Field &token : ids.asMap())
            note(token.name, token.value);
    };
    try {
        if (has(wholeName)) {
            const Value whole = readJson(name);
            const Value &vocabulary = whole.at("model").at("vocab");
            if (vocabulary.isMap())
                noteAll(vocabulary);
            for (std::size_t id = 0; vocabulary.isList() && id < vocabulary.asList().size(); ++id) {
                const Value::List &piece = vocabulary.asList()[id].asList();
                note(piece.empty() ? "" : piece[0].asText(), id);
            }
            for (const Value &token :
                 whole.find("added_tokens") ? whole.at("added_tokens").asList() : Value::List()) {
                note(token.at("content").asText(), token.at("id"));
                m_added[token.at("content").asText()] = token;
            }
        } else if (has("vocab.json")) {
            noteAll(readJson(name));
        } else {
            m_isFromRecipe |= files.isFromRecipe(m_prefix + name);
            std::vector<std::string> lines = splitText(files.read(m_prefix + name), '\n');
            lines.resize(lines.size() - (lines.back().empty() ? 1 : 0));
            for (const std::string &line : lines)
                note(line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0)), m_size);
        }
        name = addedName;
        const Value added = readJson(name);
        for (const Field &token : added.asMap())
            noteAdded(name, token.name, token.value, {});
        for (const char *file : {configName, "special_tokens_map.json"}) {
            name = file;
            const Value config = readJson(name);
            for (const Field &field : config.asMap()) {
                if (field.name.ends_with("_token") || field.name.ends_with("_special_tokens"))
                    collectTokens(field.value, m_special);
                if (field.name != "added_tokens_decoder")
                    continue;
                m_listsAddedInConfig = true;
                for (const Field &token : field.value.asMap())
                    noteAdded(name, token.value.at("content").asText(), parseInteger(token.name).value_or(-1),
                              token.value);
            }
        }
    } catch (const Error &error) {
        throw Error(fmt::format("{}{} cannot be read: {}", m_prefix, name, error.what()));
    }
}

std::vector<std::string> Tokenizer::lacking(const std::vector<std::string> &tokens) const
{
    std::vector<std::string> found;
    std::unordered_set<std::string_view> seen;
    for (const std::string &token : tokens) {
        if (!m_tokens.contains(token) && seen.insert(token).second)
            found.push_back(token);
    }
    const auto unlisted =
        std::ranges::find_if(m_special, [&](const auto &token) { return !m_tokens.contains(token); });
    if (!found.empty() && unlisted != m_special.end())
        throw Error(
            fmt::format("the tokenizer's files give no id to its special token {}, which takes the next "
                        "free one on loading; load it with transformers and save it, which settles the id",
                        describe(Value(*unlisted))));
    if (!found.empty() && m_disputed)
        throw Error(
            fmt::format("the tokenizer's files disagree on the id of {}; load it with transformers and save "
                        "it, which settles the id",
                        describe(Value(*m_disputed))));
    if (!found.empty() && std::ssize(m_ids) != m_size)
        throw Error(
            fmt::format("the tokenizer has {} ids but they go up to {}, so libraries differ in those that "
                        "they give to new tokens",
                        m_ids.size(), m_size - 1));
    return found;
}

void Tokenizer::add(const std::vector<std::string> &lacking,
                    const std::unordered_map<std::string, Value> &settings)
{
    Value::List listed;
    Value::Map byId;
    Value::Map ids;
    const auto list = [&](std::int64_t id, const Added &added, bool isSpecial, bool isNormalised) {
        Value::Map fields = {{"content", added.token}, {"single_word", false},       {"lstrip", false},
                             {"rstrip", false},        {"normalized", isNormalised}, {"special", isSpecial}};
        for (Field &field : fields) {
            if (const Value *stated = added.settings.find(field.name))
                field.value = *stated;
        }
        if (!added.files.contains(configName))
            byId.push_back({std::to_string(id), fields});
        fields.insert(fields.begin(), {"id", id});
        listed.emplace_back(std::move(fields));
        if (!added.files.contains(addedName))
            ids.push_back({added.token, id});
    };
    // Libraries number a file's tokens as they come, so it must not skip those that only another file lists.
    for (const auto &[id, added] : m_beyond) {
        const bool isSpecial = std::ranges::count(m_special, added.token) > 0;
        list(id, added, isSpecial, !isSpecial);
    }
    std::int64_t id = m_size;
    for (const std::string &token : lacking)
        list(id++, {token, settings.contains(token) ? settings.at(token) : Value()}, false, false);
    const auto append = [&](const char *name, const char *path, const Value &more) {
        std::string text = m_files.has(m_prefix + name) ? m_files.read(m_prefix + name) : "{}\n";
        appendAt(text, path, more);
        m_files.write(m_prefix + name, std::move(text));
        m_files.tell(Diagnostic::Severity::Note,
                     fmt::format("{}{}: gains {}, from the id {}: {}", m_prefix, name,
                                 counted(std::ssize(lacking), "token"), m_size, listSome(lacking)));
    };
    const bool isWhole = m_files.has(m_prefix + wholeName);
    if (isWhole)
        append(wholeName, "added_tokens", listed);
    if (m_listsAddedInConfig)
        append(configName, "added_tokens_decoder", byId);
    if (m_files.has(m_prefix + addedName) || (!isWhole && !m_listsAddedInConfig))
        append(addedName, "", ids);
}

} // namespace tensorgraft::config
