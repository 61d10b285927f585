#include "core/merge/tokenizer_files.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/open/libraries.h"
#include "core/model/config/json_text.h"
#include "core/model/config/known.h"
#include "core/recipe/format_recipe.h"

#include <fmt/core.h>

namespace tensorgraft::merging {
namespace {

/// The text goes into the recipe, where it takes many times its size.
constexpr std::int64_t maxTokenizerBytes = 48 << 20;
constexpr const char *settingsName = "tokenizer_config.json";
constexpr const char *templateName = "chat_template.jinja";
constexpr const char *generationName = "generation_config.json";

std::optional<std::string> tokenizerText(const Folder &folder, const std::string &name)
{
    return config::tokenizerText(folder, name, maxTokenizerBytes);
}

void setFile(Recipe::Output &output, const std::string &name, const Value &content)
{
    std::erase_if(output.files, [&](const Setting &file) { return file.name == name; });
    output.files.push_back({name, content.isText() ? escapePlaceholders(content.asText()) : content});
}

bool isTokenId(const Field &field)
{
    return config::matchesOneOf(config::known("token_ids").asList(), field.name);
}

/// An id or a list of them, of the same tokens in another tokenizer; null where that has none of them.
Value translated(const Value &id, const std::vector<const std::string *> &former, const TokenIds &present)
{
    if (id.isList()) {
        Value::List ids;
        for (const Value &one : id.asList())
            ids.push_back(translated(one, former, present));
        std::erase(ids, Value());
        return ids.empty() ? Value() : Value(ids);
    }
    if (!id.isInteger() || id.asInteger() < 0)
        return id;
    const std::string *token = id.asInteger() < std::ssize(former) ? former[id.asInteger()] : nullptr;
    return token && present.ids.contains(*token) ? Value(present.ids.at(*token)) : Value();
}

/// What a field such as `eos_token_id` is for the tokenizer in `folder`.
Value tokenIdFor(const Field &field, const Folder &folder, const TokenIds &ids,
                 const std::vector<const std::string *> &former)
{
    if (const Value own = configOrNull(folder, "config.json"); own.find(field.name))
        return own.at(field.name);
    const Value settings = configOrNull(folder, settingsName);
    const Value *named = settings.find(field.name.substr(0, field.name.rfind('_')));
    if (const auto found = named ? ids.ids.find(config::contentOf(*named)) : ids.ids.end();
        found != ids.ids.end())
        return found->second;
    return translated(field.value, former, ids);
}

std::string chatTemplateIn(const Folder &folder)
{
    if (const std::optional<std::string> text = tokenizerText(folder, templateName))
        return *text;
    const Value settings = configOrNull(folder, settingsName);
    const Value *stated = settings.find("chat_template");
    for (const Value &named : stated && stated->isList() ? stated->asList() : Value::List()) {
        if (named.find("name") && named.at("name") == Value("default"))
            return named.at("template").asText();
    }
    return stated && stated->isText() ? stated->asText() : "";
}

std::string commonestChatTemplate(const Members &members)
{
    std::vector<std::string> templates;
    for (const Member &member : members) {
        if (const FolderPtr folder = tokenizerFolderOf(member))
            templates.emplace_back(trimmed(chatTemplateIn(*folder)));
    }
    std::erase(templates, "");
    const auto uses = [&](const std::string &text) { return std::ranges::count(templates, text); };
    return templates.empty() ? "" : *std::ranges::max_element(templates, {}, uses);
}

} // namespace

FolderPtr tokenizerFolderOf(const Member &member)
{
    return member.config.isNull() ? nullptr : member.source.checkpoint->folder();
}

bool haveSameFile(const Folder &a, const Folder &b, const std::string &name)
{
    return a.hasFile(name) && tokenizerText(a, name) == tokenizerText(b, name);
}

bool haveSameTokenizer(const Folder &a, const Folder &b)
{
    return std::ranges::all_of(mergingData("files_with_ids").asList(), [&](const Value &name) {
        return tokenizerText(a, name.asText()) == tokenizerText(b, name.asText());
    });
}

void replaceTokenizer(const Member &model, const Folder &folder, const TokenIds &ids, Recipe::Output &output)
{
    const FolderPtr own = tokenizerFolderOf(model);
    if (!own)
        throw FileError(model.label, "it is no model's folder, so the output cannot have a tokenizer");
    const bool isWhole = folder.hasFile("tokenizer.json");
    for (const Value &entry : mergingData("tokenizer_files").asList()) {
        const std::string &name = entry.asText();
        const bool isRedundant =
            isWhole && config::matchesOneOf(mergingData("repeated_in_tokenizer_json").asList(), name);
        const std::optional<std::string> text = isRedundant ? std::nullopt : tokenizerText(folder, name);
        if (text == tokenizerText(*own, name))
            continue;
        if (text && !isUtf8(*text))
            throw FileError(folder.resolve(name),
                            "it is not text; load the tokenizer with transformers and save it");
        setFile(output, name, text ? Value(*text) : Value(false));
    }

    const TokenIds former = config::tokenIdsIn(own).value_or(TokenIds());
    const std::vector<const std::string *> formerTokens = former.byId();
    for (const Field &field : model.config.asMap()) {
        if (const Value id = isTokenId(field) ? tokenIdFor(field, folder, ids, formerTokens) : field.value;
            id != field.value)
            output.config.push_back({field.name, id});
    }
    if (const std::optional<std::string> text = tokenizerText(folder, generationName)) {
        setFile(output, generationName, *text);
    } else if (const Value generation = configOrNull(*own, generationName); generation.isMap()) {
        Value::Map fields = generation.asMap();
        for (Field &field : fields)
            field.value = isTokenId(field) ? tokenIdFor(field, folder, ids, formerTokens) : field.value;
        setFile(output, generationName, toJson(fields, JsonLayout::Indented) + '\n');
    }
}

void setChatTemplate(const MergeConfig &config, const Members &members, const FolderPtr &folder,
                     Recipe::Output &output)
{
    const std::string &asked = config.chatTemplate;
    const Value *named = mergingData("chat_templates").find(asked);
    const std::string text = named             ? named->asText()
                             : asked == "auto" ? commonestChatTemplate(members)
                                               : asked;
    if (text.empty())
        return;
    if (text.find('{') == std::string::npos) {
        std::vector<std::string> names = {"auto"};
        for (const Field &known : mergingData("chat_templates").asMap())
            names.push_back(known.name);
        config.fail(config.chatTemplateLine,
                    fmt::format("there is no chat template '{}'; give {}, or the template's text", text,
                                joinText(names, ", ")));
    }
    std::optional<std::string> settings = folder ? tokenizerText(*folder, settingsName) : std::nullopt;
    if (!settings)
        config.fail(config.chatTemplateLine, "the output has no tokenizer for the chat template");
    setFile(output, templateName, text);
    // Some programs would read the former one from these.
    if (configOrNull(*folder, settingsName).find("chat_template")) {
        config::removeAt(*settings, "chat_template");
        setFile(output, settingsName, *settings);
    }
    if (folder->hasFile("chat_template.json"))
        setFile(output, "chat_template.json", false);
}

} // namespace tensorgraft::merging
