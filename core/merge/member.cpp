#include "core/merge/member.h"

#include "core/base/text.h"
#include "core/formats/gguf/entries.h"
#include "core/merge/merge_config.h"
#include "core/model/config/known.h"
#include "core/model/model.h"

#include <fmt/core.h>

namespace tensorgraft::merging {
namespace {

/// At each segment that is a number, and is not the last.
std::vector<LayerKey> cutsOf(const std::string &key)
{
    std::vector<LayerKey> cuts;
    for (std::size_t start = 0, end = 0; (end = key.find_first_of("./", start)) != std::string::npos;
         start = end + 1) {
        const std::string segment = key.substr(start, end - start);
        if (const auto number = parseInteger(segment);
            number && *number >= 0 && std::to_string(*number) == segment)
            cuts.push_back({key.substr(0, start), *number, key.substr(end)});
    }
    return cuts;
}

/// With the rotary settings in one spelling, whichever release of transformers wrote them.
Value withPlainRope(const Value &config)
{
    Value plain = config;
    if (config.find("rope_theta") || config.find("rope_parameters"))
        plain.set("rope_type", "default");
    for (const char *name : {"rope_scaling", "rope_parameters"}) {
        const Value *settings = config.find(name);
        for (const Field &field : settings && settings->isMap() ? settings->asMap() : Value::Map())
            plain.set(field.name == "type" ? "rope_type" : field.name, field.value);
        if (settings)
            plain.set(name, {});
    }
    return plain;
}

/// Returns whether the field matters.
bool reportDifference(const std::string &field, const std::string &difference, Diagnostics &found)
{
    if (config::matchesOneOf(mergingData("must_agree").asList(), field))
        found.push_back({Diagnostic::Severity::Problem, "config",
                         difference + ", so their weights do not mean the same"});
    else if (config::matchesOneOf(mergingData("should_agree").asList(), field))
        found.push_back({Diagnostic::Severity::Warning, "config", difference + "; the output has the first"});
    else
        return false;
    return true;
}

void compareFields(const Member &first, const Member &other, const Value &ours, const Value &theirs,
                   const std::string &section, Diagnostics &found)
{
    const Value plain[] = {withPlainRope(ours), withPlainRope(theirs)};
    for (const Field &field : plain[0].asMap()) {
        const Value *rival = plain[1].find(field.name);
        if (!rival || rival->isNull() || field.value.isNull() || *rival == field.value)
            continue;
        const std::string difference =
            fmt::format("{}{} is {} in {} and {} in {}", section, field.name, describe(field.value),
                        first.label, describe(*rival), other.label);
        if (!reportDifference(field.name, difference, found) && field.value.isMap() && rival->isMap())
            compareFields(first, other, field.value, *rival, section + field.name + '.', found);
    }
}

/// GGUF has its config and its tokenizer among its entries.
void compareEntries(const Member &first, const Member &other, Diagnostics &found)
{
    const auto ours = gguf::entriesOf(*first.source.checkpoint);
    const auto theirs = gguf::entriesOf(*other.source.checkpoint);
    if (!ours || !theirs)
        return;
    for (const gguf::Entry &entry : ours->all()) {
        const gguf::Entry *rival = theirs->find(entry.name);
        if (rival && rival->bytes != entry.bytes)
            reportDifference(
                entry.name, fmt::format("{} differs between {} and {}", entry.name, first.label, other.label),
                found);
    }
}

} // namespace

Member::Member(std::string shown, const PlanSource &opened, const std::vector<std::string> &roots)
    : label(std::move(shown)), source(opened)
{
    const Model &model = modelOf(*source.checkpoint);
    if (const Component *top = model.folder.componentOf(""))
        config = top->config;
    const Rooted rooted(source.checkpoint, roots);
    weights = config::weightsOf(rooted, model.composites);
    if (weights.empty())
        throw FileError(label, "it has no weights to merge");
    config::Weights none;
    config::nameWeights(weights, none, config);
    // Where a model has a key both with and without the prefix, only the keys tell them apart.
    std::unordered_map<std::string, int> uses;
    for (const config::Weight &weight : weights)
        ++uses[weight.name];
    config::Weights named;
    for (config::Weight &weight : weights) {
        if (uses[weight.name] > 1)
            weight.name = weight.key;
        m_byName.emplace(weight.name, &weight);
        named.push_back({weight.name, weight.tensor});
    }
    for (config::LayerList &list : config::layerListsOf(std::move(named), {}))
        lists.emplace(list.start, list);
    for (const config::Weight &weight : weights) {
        if (!m_embedding && weight.tensor->rank() == 2 && !layerOf(weight) &&
            config::endsWithOneOf(config::known("embeddings").asList(), config::moduleOf(weight.name)))
            m_embedding = &weight;
    }
    for (const Item *item : rooted.items()) {
        if (!item->isTensor())
            values.emplace_back(rooted.keyOf(*item));
    }
}

const config::Weight *Member::find(const std::string &name) const
{
    const auto found = m_byName.find(name);
    return found == m_byName.end() ? nullptr : found->second;
}

bool Member::isMain(const config::LayerList &list) const
{
    return list.isUsual ||
           std::ranges::none_of(lists, [](const auto &other) { return other.second.isUsual; });
}

std::optional<std::pair<LayerKey, LayerKey>> Member::layerOf(const config::Weight &weight) const
{
    const std::vector<LayerKey> cuts = cutsOf(weight.name);
    for (std::size_t at = 0; at < cuts.size(); ++at) {
        if (lists.contains(cuts[at].start))
            return std::pair(cuts[at], cutsOf(weight.key).at(at));
    }
    return std::nullopt;
}

Diagnostics checkConfigsAgree(const Members &members)
{
    Diagnostics found;
    for (const Member &other : std::span(members).subspan(1)) {
        compareEntries(members[0], other, found);
        for (const Component &ours : modelOf(*members[0].source.checkpoint).folder.components) {
            const Component *theirs = modelOf(*other.source.checkpoint).folder.componentOf(ours.prefix);
            if (theirs && theirs->prefix == ours.prefix && ours.config.isMap())
                compareFields(members[0], other, ours.config, theirs->config, ours.prefix, found);
        }
    }
    return found;
}

} // namespace tensorgraft::merging
