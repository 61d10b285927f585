#include "core/model/config/token_tables.h"

#include "core/base/text.h"
#include "core/model/config/axis_meanings.h"
#include "core/model/config/known.h"
#include "core/model/config/tokenizer.h"

#include <fmt/core.h>

namespace tensorgraft::config {

TokenTables tokenTablesOf(Weights weights, const Value &config)
{
    Weights none;
    nameWeights(weights, none, config);
    std::erase_if(weights,
                  [](const Weight &weight) { return formOf(weight.name).find('#') != std::string::npos; });
    const Weight *embedding = nullptr;
    for (const Weight &weight : weights) {
        if (weight.tensor->rank() != 2 || !endsWithOneOf(known("embeddings").asList(), moduleOf(weight.name)))
            continue;
        if (embedding && embedding->tensor->shape()[0] != weight.tensor->shape()[0])
            throw Error(
                fmt::format("{} and {} have vocabularies of different sizes", embedding->key, weight.key));
        embedding = &weight;
    }
    if (!embedding)
        throw Error("no tensor is named like an embedding of tokens");
    TokenTables tables{embedding->tensor->shape()[0]};
    for (const Weight &weight : weights) {
        const std::optional<std::size_t> axis = vocabularyAxis(weight.name, weight.tensor->rank());
        if (axis && weight.tensor->shape()[*axis] == tables.rows)
            tables.keys.emplace_back(weight.key, *axis);
    }
    return tables;
}

void checkNewIds(const NewTokens &tokens, ConfigFile &config, ConfigFile *generation)
{
    const auto check = [&](ConfigFile &file, const std::string &section) {
        for (const Field &field : fieldsIn(file, section)) {
            const std::string path = section + field.name;
            if (!matchesOneOf(known("token_ids").asList(), field.name) || config.isPatched(path) ||
                file.after(path) != field.value)
                continue;
            for (const Value &id : field.value.isList() ? field.value.asList() : Value::List{field.value}) {
                if (id.isInteger() && tokens.contains(id.asInteger()))
                    file.problem(
                        fmt::format("{} is {}, which the tokenizer did not use, and the new token {} would "
                                    "get that id; set the field with a recipe's output.config",
                                    path, id.asInteger(), describe(Value(tokens.at(id.asInteger())))));
            }
        }
    };
    for (const std::string &section : allSections(config.original()))
        check(config, section);
    if (generation)
        check(*generation, "");
}

NewTokens addTokens(const Value::List &entries, const Weights &weights, const Value &config,
                    FolderTexts &files)
{
    std::vector<std::string> tokens;
    std::unordered_map<std::string, Value> settings;
    for (const Value &entry : entries) {
        tokens.push_back((entry.isMap() ? entry.at("content") : entry).asText());
        if (entry.isMap())
            settings.emplace(tokens.back(), entry);
    }
    NewTokens byId;
    try {
        Tokenizer tokenizer(files, files.base());
        const std::vector<std::string> lacking = tokenizer.lacking(tokens);
        const std::unordered_set<std::string_view> added(lacking.begin(), lacking.end());
        std::vector<std::string> present;
        std::ranges::copy_if(tokens, std::back_inserter(present),
                             [&](const auto &token) { return !added.contains(token); });
        if (!present.empty())
            files.tell(Diagnostic::Severity::Note,
                       fmt::format("the tokenizer has {} already: {}", counted(std::ssize(present), "token"),
                                   listSome(present)));
        if (lacking.empty())
            return byId;
        tokenizer.add(lacking, settings);
        for (const std::string &token : lacking)
            byId.emplace(tokenizer.size() + std::ssize(byId), token);
        const TokenTables tables = tokenTablesOf(weights, config);
        if (const std::int64_t needed = tokenizer.size() + std::ssize(lacking); tables.rows < needed)
            throw Error(fmt::format("they need {} rows, and {} has {}; pad the tables, as --add-tokens does",
                                    needed, tables.keys.front().first, tables.rows));
    } catch (const Error &error) {
        files.tell(Diagnostic::Severity::Problem,
                   fmt::format("output.tokens cannot be added: {}", error.what()));
    }
    return byId;
}

} // namespace tensorgraft::config
