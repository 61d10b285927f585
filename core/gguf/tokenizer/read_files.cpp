#include "core/gguf/tokenizer/read_files.h"

#include "core/base/text.h"
#include "core/gguf/knowledge.h"
#include "core/gguf/tokenizer/base_vocabulary.h"
#include "core/gguf/tokenizer/settings.h"
#include "core/gguf/tokenizer/stripping.h"

#include <fmt/core.h>

#include <filesystem>
#include <unordered_set>

namespace tensorgraft::gguf {
namespace {

using Severity = Diagnostic::Severity;

bool isOn(const Value &map, std::string_view name)
{
    return map.find(name) && map.at(name) == Value(true);
}

/// A field that is one value or several.
Value::List itemsIn(const Value &map, std::string_view name)
{
    const Value *field = map.find(name);
    if (!field || field->isNull())
        return {};
    return field->isList() ? field->asList() : Value::List{*field};
}

std::map<std::string, std::string> chatTemplatesIn(const FolderSource &folder, const Value &settings)
{
    std::map<std::string, std::string> templates;
    for (const auto &[path, read] : folder.files) {
        if (path == "chat_template.jinja")
            templates["default"] = read();
        else if (path.starts_with("additional_chat_templates/") && path.ends_with(".jinja"))
            templates[std::filesystem::path(path).stem()] = read();
    }
    for (const Value &file : {settings, folder.json("chat_template.json")}) {
        for (const Value &one : templates.empty() ? itemsIn(file, "chat_template") : Value::List())
            templates[one.isText() ? "default" : one.at("name").asText()] =
                (one.isText() ? one : one.at("template")).asText();
    }
    return templates;
}

/// Does to a tokenizer's own tokens what transformers does when it loads the folder.
class Completer {
public:
    Completer(const FolderSource &folder, Value settings, BaseVocabulary base, Diagnostics &diagnostics)
        : m_folder(folder), m_settings(std::move(settings)), m_base(std::move(base)),
          m_vocabulary(m_base.vocabulary), m_diagnostics(diagnostics)
    {
    }

    void writeTo(Entries &entries, std::int64_t rows)
    {
        if (!m_vocabulary.hasPieces() && isOn(m_settings, "add_prefix_space"))
            throw Error("llama.cpp has no byte-level tokenizer with add_prefix_space");
        addTokens(rows);
        fill(rows);
        findRoles();
        findEnds();
        m_vocabulary.chatTemplates = chatTemplatesIn(m_folder, m_settings);
        if (m_base.settlesEnds) {
            reconcile(m_folder, m_settings, m_vocabulary, m_diagnostics);
            checkUnmergedPieces(m_vocabulary);
            checkNormalising();
        }
        entries.setText(nameKey, nameThatStrips(m_folder.name, checkStripping()));
        m_vocabulary.writeTo(entries);
    }

private:
    void tell(Severity severity, std::string message)
    {
        m_diagnostics.push_back({severity, "config", std::move(message)});
    }

    void gatherAdded()
    {
        const Value oldest = m_folder.json("added_tokens.json");
        for (const Field &token : oldest.asMap())
            m_added[token.value.asInteger()] = Value::Map{{"content", token.name}};
        for (const Value &token : m_base.addedTokens)
            m_added[token.at("id").asInteger()] = token;
        for (const Value &decoder : itemsIn(m_settings, "added_tokens_decoder")) {
            for (const Field &token : decoder.asMap())
                m_added[parseInteger(token.name).value_or(-1)] = token.value;
        }
    }

    /// A special token that only the config names gets the next id, unless it is an ordinary token so far.
    void gatherNamed()
    {
        std::unordered_set<std::string> seen;
        for (const auto &[id, token] : m_added)
            seen.insert(contentOf(token));
        Value::List lacking = specialTokensIn(m_settings);
        std::erase_if(lacking, [&](const Value &token) { return !seen.insert(contentOf(token)).second; });
        if (lacking.empty())
            return;
        std::unordered_map<std::string_view, std::int64_t> ids;
        std::int64_t next = 0;
        for (const std::string &token : m_vocabulary.tokens)
            ids.emplace(token, next++);
        if (!m_added.empty())
            next = std::max(next, std::min(m_added.rbegin()->first, mostTokens) + 1);
        for (const Value &token : lacking) {
            const auto listed = ids.find(contentOf(token));
            Value fields = token.isText() ? Value(Value::Map{{"content", token}}) : token;
            fields.set("special", true);
            m_added.emplace(listed == ids.end() ? next++ : listed->second, std::move(fields));
        }
    }

    /// Another token would take its role.
    void checkEndBeyond(const std::vector<std::string> &beyond)
    {
        const Value *eos = m_settings.find("eos_token");
        if (eos && std::ranges::count(beyond, contentOf(*eos)) > 0)
            tell(Severity::Problem, fmt::format("the model's embedding has no row for the eos_token '{}'",
                                                printable(contentOf(*eos))));
    }

    void addTokens(std::int64_t rows)
    {
        if (std::ssize(m_vocabulary.tokens) > rows)
            throw Error(fmt::format("it has {} tokens, and the model's embedding only {} rows",
                                    m_vocabulary.tokens.size(), rows));
        gatherAdded();
        gatherNamed();
        std::vector<std::string> beyond;
        for (auto token = m_added.lower_bound(rows); token != m_added.end(); token = m_added.erase(token))
            beyond.push_back(contentOf(token->second));
        if (!beyond.empty())
            tell(Severity::Note, "added tokens for which the model's embedding has no row are left out: " +
                                     printable(listSome(beyond)));
        checkEndBeyond(beyond);
        for (const auto &[id, token] : m_added)
            addToken(id, contentOf(token), isOn(token, "special"));
        for (const std::int64_t id : m_base.isolated) {
            if (m_vocabulary.types[id] == TokenType::Normal)
                placeToken(m_vocabulary, id, withSpaces(m_vocabulary.tokens[id]), TokenType::UserDefined);
        }
    }

    void addToken(std::int64_t id, const std::string &text, bool isSpecial)
    {
        const bool isListed =
            id >= 0 && id < std::ssize(m_vocabulary.tokens) && !m_vocabulary.tokens[id].empty();
        if (isListed && m_base.settlesEnds && m_vocabulary.tokens[id] != text)
            throw Error(fmt::format("the id {} is both '{}' and the added token '{}'", id,
                                    printable(m_vocabulary.tokens[id]), printable(text)));
        if (isSpecial || !m_vocabulary.hasPieces()) {
            placeToken(m_vocabulary, id, text, isSpecial ? TokenType::Control : TokenType::UserDefined);
            return;
        }
        // transformers finds a space mark only where it is typed, and makes such a piece of spaces by merges.
        const bool isMerged = isListed && m_base.settlesEnds && withSpaces(text) != text &&
                              m_vocabulary.scores[id] != unmergedScore;
        if (!isMerged)
            placeToken(m_vocabulary, id, withSpaces(text), TokenType::UserDefined);
    }

    /// llama.cpp needs a token for each row, and no two alike.
    void fill(std::int64_t rows)
    {
        if (rows > std::ssize(m_vocabulary.tokens))
            placeToken(m_vocabulary, rows - 1, "", TokenType::Unused);
        m_vocabulary.scores.resize(m_vocabulary.hasPieces() ? rows : 0, unmergedScore);
        m_ids.reserve(rows);
        for (std::int64_t id = 0; id < rows; ++id) {
            std::string &token = m_vocabulary.tokens[id];
            if (token.empty())
                token = fmt::format("[PAD{}]", id);
            if (const auto [first, isNew] = m_ids.emplace(token, id); !isNew)
                throw Error(fmt::format("the token '{}' has two ids, {} and {}", printable(token),
                                        first->second, id));
        }
        const auto bytes = std::ranges::count(m_vocabulary.types, TokenType::Byte);
        if (m_vocabulary.hasPieces() && bytes < 256) {
            // A byte that is a piece by itself, such as a tab, needs no stand-in.
            for (int byte = 0; byte < 256; ++byte) {
                const std::string piece = fmt::format("<0x{:02X}>", byte);
                if (!m_ids.contains(piece) && !m_ids.contains(std::string(1, static_cast<char>(byte))))
                    throw Error(fmt::format("it lacks the piece {}, at which llama.cpp would fail", piece));
            }
        }
    }

    /// Marks a token that the configs name as special, and returns its id.
    std::optional<std::int64_t> named(const Value &token)
    {
        const auto found = m_ids.find(contentOf(token));
        if (found == m_ids.end())
            return std::nullopt;
        m_vocabulary.types[found->second] = TokenType::Control;
        return found->second;
    }

    /// Those of a field of generation_config.json, or else of config.json, that are tokens.
    std::vector<std::int64_t> statedIds(const std::string &field) const
    {
        const Value config = m_folder.json("config.json");
        const Value *text = config.find("text_config");
        std::vector<std::int64_t> ids;
        for (const Value &file : {m_folder.json("generation_config.json"), config, text ? *text : Value()}) {
            for (const Value &id : ids.empty() ? itemsIn(file, field) : Value::List()) {
                if (id.isInteger() && isToken(id.asInteger()))
                    ids.push_back(id.asInteger());
            }
        }
        return ids;
    }

    bool isToken(std::int64_t id) const { return id >= 0 && id < std::ssize(m_vocabulary.tokens); }

    void findRoles()
    {
        std::map<std::string, std::int64_t> &roles = m_vocabulary.roles;
        std::erase_if(roles, [&](const auto &role) { return !isToken(role.second); });
        if ((m_vocabulary.addsBos && !roles.contains("bos")) ||
            (m_vocabulary.addsEos && !roles.contains("eos")))
            throw Error("the model's embedding has no row for a token that its post_processor adds");
        for (const Field &role : known("roles").asMap()) {
            if (role.value.isNull())
                continue;
            const std::string &field = role.value.asText();
            // The token that is put beside a text keeps that role.
            const bool isTaken =
                (role.name == "bos" && m_vocabulary.addsBos) || (role.name == "eos" && m_vocabulary.addsEos);
            const Value *token = m_settings.find(field);
            if (const auto id = token ? named(*token) : std::nullopt; id && !isTaken)
                roles[role.name] = *id;
            if (const auto ids = statedIds(field + "_id"); !ids.empty() && !roles.contains(role.name)) {
                roles[role.name] = ids.front();
                // The tokenizer's class then names it.
                if (fitsOneOf(known("control_tokens"), m_vocabulary.tokens[ids.front()]))
                    m_vocabulary.types[ids.front()] = TokenType::Control;
            }
        }
        for (const Value &token : specialTokensIn(m_settings))
            named(token);
        if (roles.contains("unknown") && m_vocabulary.hasPieces() && m_vocabulary.isAdded(roles["unknown"]))
            m_vocabulary.types[roles["unknown"]] = TokenType::Unknown;
        if (!m_base.settlesEnds) {
            const Value *bos = m_settings.find("add_bos_token");
            m_vocabulary.addsBos =
                roles.contains("bos") && (bos ? *bos == Value(true) : m_vocabulary.hasPieces());
            m_vocabulary.addsEos = isOn(m_settings, "add_eos_token");
        }
    }

    /// Generation ends at any of several tokens, for which GGUF has three roles.
    void findEnds()
    {
        std::map<std::string, std::int64_t> &roles = m_vocabulary.roles;
        if (!roles.contains("eos")) {
            tell(Severity::Problem,
                 "neither the tokenizer nor the config has an end token, and llama.cpp would "
                 "take an ordinary one for it; set eos_token in tokenizer_config.json");
            return;
        }
        std::vector<std::int64_t> others = statedIds("eos_token_id");
        std::erase(others, roles["eos"]);
        const auto isKnown = [&](std::int64_t id) {
            return fitsOneOf(known("end_tokens"), m_vocabulary.tokens[id]);
        };
        std::ranges::stable_partition(others, std::not_fn(isKnown));
        for (const char *role : {"eot", "eom"}) {
            if (!others.empty()) {
                roles[role] = others.front();
                others.erase(others.begin());
            }
        }
        if (!std::ranges::all_of(others, isKnown))
            tell(Severity::Problem,
                 fmt::format("eos_token_id lists more tokens than GGUF can hold, so llama.cpp "
                             "would not stop at '{}'",
                             printable(m_vocabulary.tokens[others.front()])));
    }

    /// A normaliser that puts a space before a text does so to such a token, which is then found only after
    /// one.
    void checkNormalising()
    {
        if (!m_vocabulary.definition->find("prepends"))
            return;
        const Value *padding = m_settings.find("pad_token");
        std::vector<std::string> odd;
        for (const auto &[id, token] : m_added) {
            const std::string text = contentOf(token);
            if (isOn(token, "normalized") && !fitsOneOf(known("untyped_tokens"), text) &&
                !(padding && contentOf(*padding) == text && m_vocabulary.roles.contains("eos") &&
                  m_vocabulary.roles.at("eos") != id))
                odd.push_back(fmt::format("'{}'", printable(text)));
        }
        if (!odd.empty())
            tell(Severity::Problem,
                 fmt::format(
                     "transformers finds added tokens that are normalized only after a space, and llama.cpp "
                     "anywhere: {}; add them with normalized false",
                     listSome(odd)));
    }

    /// Returns whether llama.cpp is to strip.
    bool checkStripping()
    {
        std::vector<std::size_t> stripping;
        std::vector<std::string> odd;
        for (const auto &[id, token] : m_added) {
            if (isOn(token, "rstrip"))
                stripping.push_back(id);
        }
        const bool strips = !stripping.empty() && stripping == strippingTokens(m_vocabulary);
        for (const auto &[id, token] : m_added) {
            for (const std::string_view flag : {"lstrip", "rstrip", "single_word"}) {
                if (isOn(token, flag) && (flag != "rstrip" || !strips))
                    odd.push_back(fmt::format("{} of '{}'", flag, printable(contentOf(token))));
            }
        }
        if (!odd.empty())
            tell(Severity::Problem,
                 "GGUF cannot hold these settings of added tokens, so text next to one may "
                 "get other tokens: " +
                     listSome(odd));
        return strips;
    }

    const FolderSource &m_folder;
    Value m_settings;
    BaseVocabulary m_base;
    Vocabulary &m_vocabulary;
    Diagnostics &m_diagnostics;
    /// With their settings.
    std::map<std::int64_t, Value> m_added;
    std::unordered_map<std::string_view, std::int64_t> m_ids;
};

} // namespace

void addTokenizer(const FolderSource &folder, std::int64_t rows, Entries &entries, Diagnostics &diagnostics)
{
    const std::string file = folder.has("tokenizer.json")                           ? "tokenizer.json"
                             : folder.has("tokenizer.model")                        ? "tokenizer.model"
                             : folder.has("vocab.json") && folder.has("merges.txt") ? "vocab.json"
                                                                                    : "";
    if (file.empty()) {
        diagnostics.push_back(
            {Severity::Problem, "config",
             "the model has no tokenizer.json, tokenizer.model, or vocab.json with merges.txt, "
             "so llama.cpp could run it only on ids"});
        entries.setText("tokenizer.ggml.model", "none");
        return;
    }
    Value settings = folder.json("tokenizer_config.json");
    // transformers reads the older file only where the newer does not list the added tokens.
    const Value older =
        settings.find("added_tokens_decoder") ? Value::Map() : folder.json("special_tokens_map.json");
    for (const Field &field : older.asMap())
        settings.set(field.name, field.value);
    try {
        BaseVocabulary base = file == "tokenizer.json"    ? readTokenizerJson(folder)
                              : file == "tokenizer.model" ? readSentencePiece(folder, settings, diagnostics)
                                                          : readVocabAndMerges(folder, settings);
        Completer(folder, std::move(settings), std::move(base), diagnostics).writeTo(entries, rows);
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw Error(fmt::format("the tokenizer of {} cannot go into GGUF: {}", file, error.what()));
    }
}

} // namespace tensorgraft::gguf
