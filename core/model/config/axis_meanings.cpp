#include "core/model/config/axis_meanings.h"

#include "core/model/config/known.h"

namespace tensorgraft::config {

const Value &sizeEntry(const char *size)
{
    return *std::ranges::find_if(known("sizes").asList(),
                                 [&](const Value &entry) { return entry.at("size") == Value(size); });
}

std::optional<std::size_t> vocabularyAxis(const std::string &name, std::size_t rank)
{
    const std::string_view module = moduleOf(name);
    const Value &entry = sizeEntry("vocabulary");
    if (rank == 0 || rank > 2)
        return std::nullopt;
    if (endsWithOneOf(listIn(entry, "columns"), module))
        return rank - 1;
    const bool isTable = endsWithOneOf(known("embeddings").asList(), module) ||
                         endsWithOneOf(known("output_layers").asList(), module) ||
                         endsWithOneOf(listIn(entry, "rows"), module);
    return isTable ? std::optional<std::size_t>(0) : std::nullopt;
}

void Meanings::addFields(Meaning &meaning, const Weight &weight)
{
    const Value &entry = *meaning.entry;
    if (!entry.find("fields")) {
        if (auto attention =
                Attention::of(m_config, weight.key, fieldsFor(m_config, sizeEntry("hidden"), weight.key))) {
            meaning.attention = &m_attentions.try_emplace(attention->id(), *attention).first->second;
            meaning.paths[attention->former(meaning.size())];
        }
        return;
    }
    const std::vector<std::string> paths = fieldsFor(m_config, entry, weight.key);
    for (const std::string &path : paths) {
        if (const std::int64_t value = m_config.integerBefore(path).value_or(0); value > 0)
            meaning.paths[value].push_back(path);
    }
    if (!paths.empty())
        return;
    const std::string section = sectionsOf(m_config.original(), weight.key).front();
    if (const Value *usual = entry.find("when_null")) {
        meaning.basis = section + usual->at("of").asText();
        meaning.multiple = usual->at("times").asInteger();
        if (const std::int64_t basis = m_config.integerBefore(meaning.basis).value_or(0); basis > 0)
            meaning.paths[meaning.multiple * basis] = {section + usual->at("field").asText()};
    } else if (entry.find("section_adds") && !section.empty() && weight.tensor->rank() == 2 &&
               weight.tensor->count() > 0 &&
               endsWithOneOf(known("embeddings").asList(), moduleOf(weight.name))) {
        // A nested config leaves out what equals its class's default.
        meaning.paths[weight.tensor->shape()[0]] = {section + entry.at("section_adds").asText()};
    }
    meaning.isImplied = true;
}

const std::vector<Meaning> &Meanings::of(const Weight &weight)
{
    const std::string_view module = moduleOf(weight.name);
    const bool isFirst = weight.tensor->rank() > 2 && isNamedIn(m_config, "first_layer_field", module);
    const auto [found, isNew] = m_byForm.try_emplace(isFirst ? weight.key : formOf(weight.key));
    if (!isNew)
        return found->second;
    for (const Value &entry : known("sizes").asList()) {
        Meaning meaning{&entry};
        if (meaning.size() == "vocabulary") {
            const std::optional<std::size_t> axis = vocabularyAxis(weight.name, weight.tensor->rank());
            if (!axis)
                continue;
            meaning.isRows = *axis == 0;
        } else if (isFirst && entry.find("of_first_layer")) {
            meaning.isRows = false;
        } else if (!endsWithOneOf(listIn(entry, "rows"), module)) {
            meaning.isRows = false;
            const bool isRest = entry.find("fills_the_rest") && !found->second.empty();
            if (!isRest && (weight.tensor->rank() < 2 || !endsWithOneOf(listIn(entry, "columns"), module)))
                continue;
        }
        addFields(meaning, weight);
        found->second.push_back(std::move(meaning));
    }
    return found->second;
}

} // namespace tensorgraft::config
