#include "core/gguf/tokenizer/settings.h"

#include "core/gguf/knowledge.h"
#include "core/gguf/tokenizer/definitions.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::gguf {
namespace {

std::string textIn(const Value &map, std::string_view name)
{
    return map.find(name) && map.at(name).isText() ? map.at(name).asText() : "";
}

bool writesBos(const Vocabulary &vocabulary)
{
    const auto bos = vocabulary.roles.find("bos");
    const auto chat = vocabulary.chatTemplates.find("default");
    return bos != vocabulary.roles.end() && chat != vocabulary.chatTemplates.end() &&
           (chat->second.find("bos_token") != std::string::npos ||
            chat->second.find(vocabulary.tokens[bos->second]) != std::string::npos);
}

} // namespace

Value::List specialTokensIn(const Value &settings)
{
    Value::List tokens;
    const Value &usual = known("special_fields");
    for (const Value &field : usual.asList()) {
        if (const Value *token = settings.find(field.asText()))
            tokens.push_back(*token);
    }
    for (const Field &field : settings.asMap()) {
        if (field.name.ends_with("_token") && !fitsOneOf(usual, field.name))
            tokens.push_back(field.value);
    }
    for (const char *field : {"extra_special_tokens", "additional_special_tokens"}) {
        const Value *more = settings.find(field);
        if (more && more->isMap())
            std::ranges::transform(more->asMap(), std::back_inserter(tokens), &Field::value);
        else if (more && more->isList())
            std::ranges::copy(more->asList(), std::back_inserter(tokens));
    }
    std::erase_if(tokens, [](const Value &token) { return contentOf(token).empty(); });
    return tokens;
}

void reconcile(const FolderSource &folder, const Value &settings, Vocabulary &vocabulary,
               Diagnostics &diagnostics)
{
    const std::string type = textIn(folder.json("config.json"), "model_type");
    const std::string named = textIn(settings, "tokenizer_class");
    const auto contradicts = [&](const char *field, bool inFile) {
        const Value *stated = settings.find(field);
        return stated && *stated == Value(!inFile) &&
               fitsOneOf(known("heeded_by").at(field), named.empty() ? type : named);
    };
    const auto dispute = [&](const char *field, bool inFile) {
        diagnostics.push_back(
            {Diagnostic::Severity::Problem, "config",
             fmt::format(
                 "tokenizer_config.json has {} {} and tokenizer.json the opposite, so transformers 4 and "
                 "5 give other tokens; set it to {}, or load the tokenizer and save it with the "
                 "version that the model was trained with",
                 field, !inFile, inFile)});
    };
    const Value *space = vocabulary.definition->find("add_space_prefix");
    if (space && contradicts("add_prefix_space", space->asBool())) {
        if (fitsOneOf(known("types_that_keep_their_class"), type))
            vocabulary.definition = &definitionNamed("llama", "", "metaspace-first", !space->asBool());
        else
            dispute("add_prefix_space", space->asBool());
    }
    if (contradicts("add_bos_token", vocabulary.addsBos)) {
        // The model is then used to it, and llama.cpp gives a chat only one.
        if (writesBos(vocabulary))
            vocabulary.addsBos = true;
        else if (vocabulary.roles.contains("bos"))
            dispute("add_bos_token", vocabulary.addsBos);
    }
    if (contradicts("add_eos_token", vocabulary.addsEos))
        dispute("add_eos_token", vocabulary.addsEos);
}

} // namespace tensorgraft::gguf
