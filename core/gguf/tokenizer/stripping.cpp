#include "core/gguf/tokenizer/stripping.h"

#include "core/base/text.h"
#include "core/gguf/knowledge.h"

#include <fmt/core.h>

namespace tensorgraft::gguf {
namespace {

const Value::List &listed(std::string_view name)
{
    return known("stripping").at(name).asList();
}

} // namespace

std::vector<std::size_t> strippingTokens(const Vocabulary &vocabulary)
{
    const auto isPresent = [&](const Value &token) {
        return std::ranges::count(vocabulary.tokens, token.asText()) > 0;
    };
    std::vector<std::size_t> ids;
    if (!std::ranges::all_of(listed("always"), isPresent) || !std::ranges::all_of(listed("never"), isPresent))
        return ids;
    for (std::size_t id = 0; id < vocabulary.tokens.size(); ++id) {
        if (vocabulary.isAdded(id) && std::ranges::count(listed("never"), Value(vocabulary.tokens[id])) == 0)
            ids.push_back(id);
    }
    return ids;
}

bool namesStrippingModel(const std::string &name)
{
    return nameThatStrips(name, false) != name;
}

std::string nameThatStrips(std::string name, bool strips)
{
    if (strips)
        return namesStrippingModel(name) ? name : name + " (" + listed("words").front().asText() + ")";
    for (const Value &word : listed("words")) {
        for (std::size_t at = 0; (at = lowerCase(name).find(word.asText(), at)) != std::string::npos;)
            name.insert(at + word.asText().size() - 1, " ");
    }
    return name;
}

void checkRenaming(const std::string &former, const Entries &entries, Diagnostics &diagnostics)
{
    const std::string name = entries.text(nameKey);
    const bool strips = namesStrippingModel(former);
    if (namesStrippingModel(name) == strips || !entries.find("tokenizer.ggml.tokens"))
        return;
    diagnostics.push_back(
        {Diagnostic::Severity::Problem, "config",
         fmt::format("llama.cpp tells by {} whether added tokens swallow whitespace, so the name '{}' would "
                     "change the tokens; '{}' would not",
                     nameKey, printable(name), printable(nameThatStrips(name, strips)))});
}

} // namespace tensorgraft::gguf
