#include "core/gguf/tokenizer/write_files.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/gguf/knowledge.h"
#include "core/gguf/tokenizer/definitions.h"
#include "core/gguf/tokenizer/stripping.h"

#include <fmt/core.h>

#include <numeric>

#include <utility>

namespace tensorgraft::gguf {
namespace {

using Ids = std::unordered_map<std::string_view, std::size_t>;

Value stageOf(const Value &definition, std::string_view stage, const char *listName)
{
    const Value::List steps = stepsOf(definition, stage);
    if (steps.size() > 1)
        return Value::Map{{"type", "Sequence"}, {listName, steps}};
    return steps.empty() ? Value() : steps.front();
}

Value postProcessorOf(const Vocabulary &vocabulary)
{
    Value specials = Value::Map();
    const auto around = [&](const char *text, int type) {
        Value::List parts;
        const auto add = [&](bool isAdded, const char *role) {
            const auto found = vocabulary.roles.find(role);
            if (!isAdded || found == vocabulary.roles.end())
                return;
            const std::string &token = vocabulary.tokens[found->second];
            parts.emplace_back(Value::Map{{"SpecialToken", Value::Map{{"id", token}, {"type_id", type}}}});
            specials.set(token, Value::Map{{"id", token},
                                           {"ids", Value::List{found->second}},
                                           {"tokens", Value::List{token}}});
        };
        add(vocabulary.addsBos, "bos");
        parts.emplace_back(Value::Map{{"Sequence", Value::Map{{"id", text}, {"type_id", type}}}});
        add(vocabulary.addsEos, "eos");
        return parts;
    };
    const Value::List single = around("A", 0);
    Value::List pair = single;
    std::ranges::move(around("B", 1), std::back_inserter(pair));
    return Value::Map{
        {"type", "TemplateProcessing"}, {"single", single}, {"pair", pair}, {"special_tokens", specials}};
}

Value addedTokensOf(const Vocabulary &vocabulary, bool strips)
{
    const std::vector<std::size_t> stripping =
        strips ? strippingTokens(vocabulary) : std::vector<std::size_t>();
    Value::List added;
    for (std::size_t id = 0; id < vocabulary.tokens.size(); ++id) {
        if (vocabulary.isAdded(id))
            added.emplace_back(Value::Map{{"id", id},
                                          {"content", vocabulary.tokens[id]},
                                          {"single_word", false},
                                          {"lstrip", false},
                                          {"rstrip", std::ranges::binary_search(stripping, id)},
                                          {"normalized", false},
                                          {"special", vocabulary.types[id] != TokenType::UserDefined}});
    }
    return added;
}

using MergeVisitor = std::function<void(std::size_t left, std::size_t right)>;

/// Any two pieces merge whose join is a piece, the best score first.
void forEachMergeOfPieces(const Vocabulary &vocabulary, const Ids &ids, const MergeVisitor &visit)
{
    std::vector<std::size_t> order(ids.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t id) { return vocabulary.scores[id]; });
    for (const std::size_t id : order) {
        const std::string_view piece = vocabulary.tokens[id];
        if (vocabulary.types[id] != TokenType::Normal || piece.size() > longestPiece)
            continue;
        for (std::size_t cut = 1; cut < piece.size(); ++cut) {
            const auto left = ids.find(piece.substr(0, cut));
            const auto right = left == ids.end() ? left : ids.find(piece.substr(cut));
            if (right != ids.end())
                visit(left->second, right->second);
        }
    }
}

void forEachListedMerge(const Vocabulary &vocabulary, const Ids &ids, const MergeVisitor &visit)
{
    for (const std::string_view merge : vocabulary.merges) {
        const std::size_t space = std::min(merge.find(' ', 1), merge.size());
        const std::string_view second = merge.substr(std::min(space + 1, merge.size()));
        const auto left = ids.find(merge.substr(0, space));
        const auto right = ids.find(second);
        if (left == ids.end() || right == ids.end() || !ids.contains(std::string(left->first).append(second)))
            throw Error(fmt::format("its merge '{}' does not join two tokens to a third", printable(merge)));
        visit(left->second, right->second);
    }
}

/// As text, since a Value for each token and merge would take ten times the file's size.
std::string vocabAndMerges(const Vocabulary &vocabulary)
{
    // The tokens that only fill the embedding's spare rows.
    std::size_t count = vocabulary.tokens.size();
    while (count > 0 && vocabulary.types[count - 1] == TokenType::Unused)
        --count;
    Ids ids(count);
    std::vector<std::string> quoted;
    quoted.reserve(count);
    std::string text = "\"vocab\": {";
    for (std::size_t id = 0; id < count; ++id) {
        const std::string &token = vocabulary.tokens[id];
        if (!isUtf8(token) || !ids.emplace(token, id).second)
            throw Error(fmt::format("its token {}, '{}', {}", id, printable(token),
                                    isUtf8(token) ? "is there twice" : "is not UTF-8"));
        text += fmt::format("{}\n{}: {}", id > 0 ? "," : "", quoted.emplace_back(toJson(token)), id);
    }
    text += "},\n\"merges\": [";
    const char *separator = "\n";
    const auto addMerge = [&](std::size_t left, std::size_t right) {
        text += fmt::format("{}[{}, {}]", std::exchange(separator, ",\n"), quoted[left], quoted[right]);
    };
    (vocabulary.hasPieces() ? forEachMergeOfPieces : forEachListedMerge)(vocabulary, ids, addMerge);
    text += ']';
    return text;
}

Value tokenIn(const Vocabulary &vocabulary, const std::string &role)
{
    const auto found = vocabulary.roles.find(role);
    return found == vocabulary.roles.end() ? Value() : Value(vocabulary.tokens[found->second]);
}

std::string tokenizerJson(const Vocabulary &vocabulary, bool strips)
{
    const Value &definition = *vocabulary.definition;
    const bool hasPieces = vocabulary.hasPieces();
    const Value model = Value::Map{{"type", "BPE"},
                                   {"unk_token", hasPieces ? tokenIn(vocabulary, "unknown") : Value()},
                                   {"fuse_unk", hasPieces},
                                   {"byte_fallback", hasPieces},
                                   {"ignore_merges", definition.find("ignore_merges") != nullptr}};
    std::string text =
        toJson(Value::Map{{"version", "1.0"},
                          {"added_tokens", addedTokensOf(vocabulary, strips)},
                          {"normalizer", stageOf(definition, "normalizer", "normalizers")},
                          {"pre_tokenizer", stageOf(definition, "pre_tokenizer", "pretokenizers")},
                          {"post_processor", postProcessorOf(vocabulary)},
                          {"decoder", stageOf(definition, "decoder", "decoders")},
                          {"model", model}},
               JsonLayout::Indented);
    // The model's map is the last, and so is opened again.
    text.erase(text.rfind('}', text.rfind('}') - 1));
    return fmt::format("{},\n{}}}\n}}\n", text, vocabAndMerges(vocabulary));
}

Value settingsOf(const Vocabulary &vocabulary, const Entries &entries)
{
    // Any other class would put its own steps in place of those in tokenizer.json.
    Value settings = Value::Map{{"tokenizer_class", "PreTrainedTokenizerFast"},
                                {"clean_up_tokenization_spaces", false},
                                {"model_input_names", Value::List{"input_ids", "attention_mask"}}};
    if (const auto length = entries.integer(entries.text("general.architecture") + ".context_length"))
        settings.set("model_max_length", *length);
    for (const Field &role : known("roles").asMap()) {
        // Naming an ordinary token would make it a special one.
        const auto id = vocabulary.roles.find(role.name);
        if (role.value.isText() && id != vocabulary.roles.end() && vocabulary.isAdded(id->second))
            settings.set(role.value.asText(), tokenIn(vocabulary, role.name));
    }
    Value::List templates;
    for (const auto &[name, text] : vocabulary.chatTemplates)
        templates.emplace_back(Value::Map{{"name", name}, {"template", text}});
    if (!templates.empty()) {
        const bool isOne = templates.size() == 1 && vocabulary.chatTemplates.contains("default");
        settings.set("chat_template", isOne ? templates.front().at("template") : Value(templates));
    }
    return settings;
}

/// llama.cpp also ends at tokens that it knows by their text, so its own files do not list them.
Value generationConfigOf(const Vocabulary &vocabulary)
{
    Value config = Value::Map();
    std::vector<std::int64_t> ends;
    for (const auto &[role, id] : vocabulary.roles) {
        if (role == "bos" || role == "padding")
            config.set(known("roles").at(role).asText() + "_id", id);
        else if (role == "eos" || role == "eot" || role == "eom")
            ends.push_back(id);
    }
    for (std::size_t id = 0; id < vocabulary.tokens.size(); ++id) {
        if (vocabulary.isAdded(id) && fitsOneOf(known("end_tokens"), vocabulary.tokens[id]))
            ends.push_back(static_cast<std::int64_t>(id));
    }
    std::ranges::sort(ends);
    ends.erase(std::ranges::unique(ends).begin(), ends.end());
    if (!ends.empty())
        config.set("eos_token_id", ends.size() == 1 ? Value(ends.front()) : Value::listOf(ends));
    return config;
}

} // namespace

Value::Map tokenizerFiles(const Entries &entries)
{
    const std::optional<Vocabulary> vocabulary = Vocabulary::of(entries);
    Value::Map files;
    if (vocabulary) {
        files.push_back(
            {"tokenizer.json", tokenizerJson(*vocabulary, namesStrippingModel(entries.text(nameKey)))});
        files.push_back({"tokenizer_config.json", settingsOf(*vocabulary, entries)});
        files.push_back({"generation_config.json", generationConfigOf(*vocabulary)});
    }
    return files;
}

} // namespace tensorgraft::gguf
