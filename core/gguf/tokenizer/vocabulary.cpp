#include "core/gguf/tokenizer/vocabulary.h"

#include "core/base/text.h"
#include "core/gguf/knowledge.h"
#include "core/gguf/tokenizer/definitions.h"

#include <fmt/core.h>

#include <cmath>

#include <utility>

namespace tensorgraft::gguf {
namespace {

/// Ours: it tells apart the definitions that llama.cpp takes as one.
constexpr const char *variantKey = "tokenizer.huggingface.variant";
constexpr const char *templateKey = "tokenizer.chat_template";
constexpr const char *templateListKey = "tokenizer.chat_templates";

std::string key(std::string_view name)
{
    return fmt::format("tokenizer.ggml.{}", name);
}

const Entry &required(const Entries &entries, std::string_view name)
{
    const Entry *entry = entries.find(key(name));
    if (!entry)
        throw Error(fmt::format("its tokenizer lacks {}", key(name)));
    return *entry;
}

/// One number for each token.
template <typename Number>
std::vector<Number> numbersIn(const Entries &entries, std::string_view name, std::size_t count, Number absent)
{
    std::vector<Number> numbers(count, absent);
    const Value list = entries.value(key(name));
    if (list.isNull())
        return numbers;
    const auto isFit = [](const Value &item) {
        return item.isNumber() && !std::isnan(item.asNumber()) &&
               (!std::is_enum_v<Number> || (item.asNumber() >= 0 && item.asNumber() <= 6));
    };
    if (!list.isList() || list.asList().size() < count || !std::ranges::all_of(list.asList(), isFit))
        throw Error(fmt::format("{} does not hold a valid number for each token", key(name)));
    for (std::size_t id = 0; id < count; ++id)
        numbers[id] = static_cast<Number>(list.asList()[id].asNumber());
    return numbers;
}

bool flagIn(const Entries &entries, std::string_view name, bool absent)
{
    const Value flag = entries.value(key(name));
    return flag.isBool() ? flag.asBool() : absent;
}

} // namespace

bool Vocabulary::hasPieces() const
{
    return definition->find("add_space_prefix") != nullptr;
}

bool Vocabulary::isAdded(std::size_t id) const
{
    return types[id] == TokenType::Control || types[id] == TokenType::UserDefined ||
           types[id] == TokenType::Unknown;
}

void Vocabulary::writeTo(Entries &entries) const
{
    entries.setText(key("model"), definition->at("model").asText());
    entries.setText(key("pre"), definition->at("names").asList().front().asText());
    if (const Value *variant = definition->find("variant"))
        entries.setText(variantKey, variant->asText());
    entries.set(Entry::ofTexts(key("tokens"), tokens));
    std::vector<std::int32_t> numbers(types.size());
    std::ranges::transform(types, numbers.begin(), [](TokenType type) { return static_cast<int>(type); });
    entries.set(Entry::ofIntegers(key("token_type"), numbers));
    entries.set(hasPieces() ? Entry::ofFloats(key("scores"), scores) : Entry::ofTexts(key("merges"), merges));
    for (const auto &[role, id] : roles)
        entries.setCount(key(role + "_token_id"), id);
    entries.setFlag(key("add_bos_token"), addsBos);
    entries.setFlag(key("add_eos_token"), addsEos);
    if (hasPieces())
        entries.setFlag(key("add_space_prefix"), definition->at("add_space_prefix").asBool());

    std::vector<std::string> names;
    for (const auto &[name, text] : chatTemplates) {
        entries.setText(name == "default" ? templateKey : fmt::format("{}.{}", templateKey, name), text);
        if (name != "default")
            names.push_back(name);
    }
    if (!names.empty())
        entries.set(Entry::ofTexts(templateListKey, names));
}

std::optional<Vocabulary> Vocabulary::of(const Entries &entries)
{
    const std::string model = entries.text(key("model"));
    if (model.empty() || model == "none" || model == "no_vocab")
        return std::nullopt;
    Vocabulary vocabulary{&definitionNamed(model, entries.text(key("pre")), entries.text(variantKey),
                                           flagIn(entries, "add_space_prefix", true)),
                          required(entries, "tokens").texts()};
    const std::size_t count = vocabulary.tokens.size();
    vocabulary.types = numbersIn(entries, "token_type", count, TokenType::Normal);
    if (vocabulary.hasPieces())
        vocabulary.scores = numbersIn(entries, "scores", count, 0.0F);
    else
        vocabulary.merges = required(entries, "merges").texts();

    const Value *usual = vocabulary.definition->find("usual_ids");
    for (const Field &role : known("roles").asMap()) {
        const Value *absent = usual ? usual->find(role.name) : nullptr;
        const std::int64_t id =
            entries.integer(key(role.name + "_token_id")).value_or(absent ? absent->asInteger() : -1);
        if (id >= 0 && std::cmp_less(id, count))
            vocabulary.roles[role.name] = id;
    }
    vocabulary.addsBos = flagIn(entries, "add_bos_token", vocabulary.definition->find("adds_bos") != nullptr);
    vocabulary.addsEos = flagIn(entries, "add_eos_token", false);

    const std::string prefix = fmt::format("{}.", templateKey);
    for (const Entry &entry : entries.all()) {
        if (entry.name == templateKey || entry.name.starts_with(prefix))
            vocabulary
                .chatTemplates[entry.name == templateKey ? "default" : entry.name.substr(prefix.size())] =
                entries.text(entry.name);
    }
    return vocabulary;
}

} // namespace tensorgraft::gguf
