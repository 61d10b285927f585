#include "core/base/json.h"
#include "core/base/text.h"
#include "core/gguf/tokenizer/base_vocabulary.h"
#include "core/gguf/tokenizer/definitions.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>
#include <cctype>
#include <unordered_set>
#include <utility>

namespace tensorgraft::gguf {
namespace {

using Element = simdjson::dom::element;

/// The parser's index is freed before the tokens are copied.
Element parseInto(simdjson::dom::document &document, const simdjson::padded_string &text)
{
    simdjson::dom::parser parser;
    return parser.parse_into_document(document, text);
}

/// All but the vocabulary and the merges, which as Values would take ten times the file's size.
Value outlineOf(simdjson::dom::object fields)
{
    Value outline = Value::Map();
    for (const auto [name, field] : fields) {
        if (name == "model")
            outline.set(name, outlineOf(field));
        else if (name != "vocab" && name != "merges")
            outline.set(name, parseJson(simdjson::minify(field)));
    }
    return outline;
}

/// Written as "a b", or from tokenizers 0.20 on as ["a", "b"].
std::pair<std::string_view, std::string_view> halvesOf(Element merge)
{
    if (merge.is_array())
        return {std::string_view(merge.at(0)), std::string_view(merge.at(1))};
    const std::string_view text = merge;
    const std::size_t space = text.find(' ');
    if (space == std::string_view::npos)
        throw Error(fmt::format("the merge '{}' is not two tokens", printable(text)));
    return {text.substr(0, space), text.substr(space + 1)};
}

/// llama.cpp merges the two pieces whose join has the best score, so a piece's first merge gives its rank.
void scorePieces(simdjson::dom::array merges, Vocabulary &vocabulary)
{
    std::unordered_map<std::string_view, std::size_t> unranked(vocabulary.tokens.size());
    for (std::size_t id = 0; id < vocabulary.tokens.size(); ++id)
        unranked.emplace(vocabulary.tokens[id], id);
    for (int byte = 0; byte < 256; ++byte) {
        if (const auto piece = unranked.find(fmt::format("<0x{:02X}>", byte)); piece != unranked.end())
            vocabulary.types[piece->second] = TokenType::Byte;
    }
    vocabulary.scores.assign(vocabulary.tokens.size(), unmergedScore);
    float score = 0;
    for (const Element merge : merges) {
        const auto [left, right] = halvesOf(merge);
        if (const auto piece = unranked.extract(std::string(left).append(right)))
            vocabulary.scores[piece.mapped()] = score--;
    }
}

/// llama.cpp can put one token before a text, and one after it.
void readEnds(const Value &outline, Vocabulary &vocabulary)
{
    for (const Value &step : stepsOf(outline, "post_processor")) {
        if (step.at("type") == Value("ByteLevel"))
            continue;
        const auto refuse = [&] { throw Error("llama.cpp has no post_processor like " + describe(step)); };
        if (step.at("type") != Value("TemplateProcessing"))
            refuse();
        bool isAfterText = false;
        for (const Value &part : step.at("single").asList()) {
            const Value *special = part.find("SpecialToken");
            isAfterText = isAfterText || !special;
            if (!special)
                continue;
            const auto ids = step.at("special_tokens").at(special->at("id").asText()).at("ids").asIntegers();
            if (ids.size() != 1 || std::exchange(isAfterText ? vocabulary.addsEos : vocabulary.addsBos, true))
                refuse();
            vocabulary.roles[isAfterText ? "eos" : "bos"] = ids[0];
        }
    }
}

/// The texts of a pattern such as `a|\[b\]`, and none for any other.
std::vector<std::string> alternativesIn(std::string_view pattern)
{
    std::vector<std::string> texts(1);
    for (std::size_t at = 0; at < pattern.size(); ++at) {
        const bool isEscaped = pattern[at] == '\\' && at + 1 < pattern.size();
        const char c = pattern[isEscaped ? ++at : at];
        if (isEscaped ? std::isalnum(static_cast<unsigned char>(c)) != 0
                      : std::string_view(".^$*+?()[]{}").find(c) != std::string_view::npos)
            return {};
        if (c == '|' && !isEscaped)
            texts.emplace_back();
        else
            texts.back() += c;
    }
    return texts;
}

/// transformers keeps SentencePiece's user-defined pieces whole by a last Split and ignore_merges, and
/// llama.cpp by their type. Takes both out of the outline, and returns the pieces.
std::vector<std::string> takeIsolatedPieces(Value &outline)
{
    const auto has = [](const Value &map, std::string_view name, const Value &value) {
        return map.find(name) && map.at(name) == value;
    };
    Value model = outline.at("model");
    Value::List steps = stepsOf(outline, "pre_tokenizer");
    if (steps.empty() || !has(model, "byte_fallback", true) || !has(model, "ignore_merges", true) ||
        !has(steps.back(), "type", "Split") || !has(steps.back(), "behavior", "Isolated"))
        return {};
    const Value *pattern = steps.back().at("pattern").find("Regex");
    std::vector<std::string> pieces =
        pattern ? alternativesIn(pattern->asText()) : std::vector<std::string>();
    if (!pieces.empty()) {
        steps.pop_back();
        model.set("ignore_merges", false);
        outline.set("pre_tokenizer", std::move(steps));
        outline.set("model", std::move(model));
    }
    return pieces;
}

std::vector<std::int64_t> idsOfIsolated(const std::vector<std::string> &pieces, const Vocabulary &vocabulary)
{
    std::unordered_set<std::string_view> sought(pieces.begin(), pieces.end());
    std::vector<std::int64_t> ids;
    for (std::int64_t id = 0; id < std::ssize(vocabulary.tokens) && vocabulary.hasPieces(); ++id) {
        if (sought.erase(vocabulary.tokens[id]) > 0)
            ids.push_back(id);
    }
    if (!sought.empty())
        throw Error(fmt::format("its pre_tokenizer isolates '{}', which is no piece",
                                printable(std::ranges::min(sought))));
    return ids;
}

BaseVocabulary vocabularyIn(Element document)
{
    Value outline = outlineOf(document);
    const std::vector<std::string> isolated = takeIsolatedPieces(outline);
    const Value &model = outline.at("model");
    if (const Value *type = model.find("type"); type && *type != Value("BPE"))
        throw Error(fmt::format("its model is {}, and only BPE is known", describe(*type)));
    BaseVocabulary base{.vocabulary = {&definitionOf(outline)}, .settlesEnds = true};
    Vocabulary &vocabulary = base.vocabulary;
    for (const auto [token, id] : simdjson::dom::object(document["model"]["vocab"]))
        placeToken(vocabulary, std::int64_t(id), token, TokenType::Normal);
    base.isolated = idsOfIsolated(isolated, vocabulary);

    const simdjson::dom::array merges = document["model"]["merges"];
    if (vocabulary.hasPieces()) {
        if (const Value *fallback = model.find("byte_fallback"); !fallback || *fallback != Value(true))
            throw Error("it has no byte_fallback, without which llama.cpp fails at an unknown character");
        scorePieces(merges, vocabulary);
    } else {
        vocabulary.merges.reserve(merges.size());
        for (const Element merge : merges) {
            const auto [left, right] = halvesOf(merge);
            vocabulary.merges.push_back(fmt::format("{} {}", left, right));
        }
    }
    if (const Value *unknown = model.find("unk_token"); unknown && unknown->isText()) {
        const auto token = std::ranges::find(vocabulary.tokens, unknown->asText());
        if (token != vocabulary.tokens.end())
            vocabulary.roles["unknown"] = token - vocabulary.tokens.begin();
    }
    if (const Value *added = outline.find("added_tokens"))
        base.addedTokens = added->asList();
    readEnds(outline, vocabulary);
    return base;
}

} // namespace

BaseVocabulary readTokenizerJson(const FolderSource &folder)
{
    try {
        simdjson::dom::document document;
        const Element top = parseInto(document, folder.read("tokenizer.json"));
        return vocabularyIn(top);
    } catch (const simdjson::simdjson_error &error) {
        throw Error(fmt::format("it is damaged ({})", error.what()));
    }
}

void checkUnmergedPieces(const Vocabulary &vocabulary)
{
    std::unordered_set<std::string_view> merged(vocabulary.scores.size());
    for (std::size_t id = 0; id < vocabulary.scores.size(); ++id) {
        if (vocabulary.scores[id] != unmergedScore)
            merged.insert(vocabulary.tokens[id]);
    }
    const auto startsCharacter = [](char c) { return (static_cast<unsigned char>(c) & 0xC0U) != 0x80U; };
    const auto occurs = [&](std::string_view half) {
        return merged.contains(half) || std::ranges::count_if(half, startsCharacter) == 1;
    };
    for (std::size_t id = 0; id < vocabulary.scores.size(); ++id) {
        const std::string_view piece = vocabulary.tokens[id];
        if (vocabulary.types[id] != TokenType::Normal || merged.contains(piece) ||
            piece.size() > longestPiece)
            continue;
        for (std::size_t cut = 1; cut < piece.size(); ++cut) {
            if (startsCharacter(piece[cut]) && occurs(piece.substr(0, cut)) && occurs(piece.substr(cut)))
                throw Error(fmt::format(
                    "no merge makes its piece '{}', to which llama.cpp would join '{}' and '{}'",
                    printable(piece), printable(piece.substr(0, cut)), printable(piece.substr(cut))));
        }
    }
}

} // namespace tensorgraft::gguf
