#include "core/merge/member.h"

#include "core/base/text.h"
#include "core/formats/gguf/entries.h"
#include "core/merge/merge_config.h"
#include "core/model/config/known.h"
#include "core/model/model.h"
#include "core/storage/hub_scope.h"

#include <fmt/core.h>

#include <charconv>
#include <future>

namespace tensorgraft::merging {
namespace {

/// At the first segment from `start` on that is a number, and is not the last.
std::optional<LayerKey> cutOf(std::string_view key, std::size_t start)
{
    for (std::size_t end = start; end < key.size(); ++end) {
        if (key[end] != '.' && key[end] != '/')
            continue;
        std::int64_t number = 0;
        if (isDigit(key[start]) && (key[start] != '0' || end == start + 1) &&
            std::from_chars(&key[start], &key[end], number) == std::from_chars_result{&key[end], std::errc()})
            return LayerKey{key.substr(0, start), number, key.substr(end)};
        start = end + 1;
    }
    return std::nullopt;
}

std::optional<LayerKey> cutAfter(std::string_view key, const LayerKey &former)
{
    return cutOf(key, key.size() - former.rest.size() + 1);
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
    requireNoAdapter(source);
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
    KeyIndex firstOfName(weights.size());
    std::vector<std::size_t> namesakes;
    for (std::size_t at = 0; at < weights.size(); ++at) {
        if (const config::Weight *first =
                firstOfName.add(weights[at].name, at, weights, &config::Weight::name))
            namesakes.insert(namesakes.end(), {at, static_cast<std::size_t>(first - weights.data())});
    }
    for (const std::size_t at : namesakes)
        weights[at].name = weights[at].key;
    config::Weights named;
    named.reserve(weights.size());
    m_byName = KeyIndex(weights.size());
    for (const config::Weight &weight : weights) {
        m_byName.add(weight.name, named.size(), weights, &config::Weight::name);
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

const config::Weight *Member::find(std::string_view name) const
{
    return m_byName.find(name, weights, &config::Weight::name);
}

bool Member::isMain(const config::LayerList &list) const
{
    return list.isUsual ||
           std::ranges::none_of(lists, [](const auto &other) { return other.second.isUsual; });
}

std::optional<std::pair<LayerKey, LayerKey>> Member::layerOf(const config::Weight &weight) const
{
    // A name lacks only words of its key, so both have the same numbers.
    for (auto name = cutOf(weight.name, 0), key = cutOf(weight.key, 0); name && key;
         name = cutAfter(weight.name, *name), key = cutAfter(weight.key, *key)) {
        if (lists.contains(name->start))
            return std::pair(*name, *key);
    }
    return std::nullopt;
}

void requireNoAdapter(const PlanSource &source)
{
    if (modelOf(*source.checkpoint).adapter)
        throw FileError(
            source.checkpoint->path(),
            "it is or holds an adapter; fold that into its base first, as `tensorgraft lora merge` "
            "does, or name it to `tensorgraft merge` as BASE+ADAPTER");
}

Members membersOf(const std::vector<PlanSource> &sources, const std::vector<std::string> &labels,
                  const std::vector<std::string> &roots)
{
    std::vector<std::future<Member>> coming;
    coming.reserve(sources.size());
    for (std::size_t at = 0; at < sources.size(); ++at)
        coming.push_back(std::async(std::launch::async, [&, at, stop = HubScope::stopToken()] {
            const HubScope scope(stop);
            return Member(labels.at(at), sources[at], roots);
        }));
    Members members;
    members.reserve(coming.size());
    for (std::future<Member> &member : coming)
        members.push_back(member.get());
    return members;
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
