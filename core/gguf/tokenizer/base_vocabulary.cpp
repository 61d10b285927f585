#include "core/gguf/tokenizer/base_vocabulary.h"

#include "core/base/text.h"
#include "core/gguf/knowledge.h"
#include "core/gguf/tokenizer/definitions.h"

#include <fmt/core.h>

namespace tensorgraft::gguf {

void placeToken(Vocabulary &vocabulary, std::int64_t id, std::string_view text, TokenType type)
{
    if (id < 0 || id >= mostTokens)
        throw Error(fmt::format("the token '{}' has the id {}, and ids go from 0 to {}", printable(text), id,
                                mostTokens - 1));
    if (id >= std::ssize(vocabulary.tokens)) {
        vocabulary.tokens.resize(id + 1);
        vocabulary.types.resize(id + 1, TokenType::Unused);
    }
    vocabulary.tokens[id] = text;
    vocabulary.types[id] = type;
}

std::string withSpaces(std::string text)
{
    for (std::size_t at = 0; (at = text.find(spaceMark, at)) != std::string::npos;)
        text.replace(at, spaceMark.size(), " ");
    return text;
}

BaseVocabulary readVocabAndMerges(const FolderSource &folder, const Value &settings)
{
    const Value config = folder.json("config.json");
    const Value *named = settings.find("tokenizer_class");
    named = named && named->isText() ? named : config.find("model_type");
    const std::string kind = named ? named->asText() : "";
    const auto &classes = known("classes").asMap();
    const auto listed =
        std::ranges::find_if(classes, [&](const Field &one) { return fitsOneOf(one.value, kind); });
    if (listed == classes.end())
        throw Error(
            fmt::format("the pre-tokenizer of '{}' is not known; save the tokenizer with transformers, "
                        "which writes a tokenizer.json",
                        printable(kind)));

    BaseVocabulary base{{&definitionNamed("gpt2", listed->name, "", false)}};
    const Value ids = folder.json("vocab.json");
    for (const Field &token : ids.asMap())
        placeToken(base.vocabulary, token.value.asInteger(), token.name, TokenType::Normal);
    for (const std::string &line : splitText(folder.read("merges.txt"), '\n')) {
        if (!trimmed(line).empty() && !line.starts_with("#version"))
            base.vocabulary.merges.emplace_back(trimmed(line));
    }
    return base;
}

} // namespace tensorgraft::gguf
