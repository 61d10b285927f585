#include "core/plan/joined_model.h"

#include "core/base/text.h"
#include "core/model/adapters/adapter_configs.h"
#include "core/model/adapters/merging.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

namespace tensorgraft {
namespace {

using Part = Composite::Part;

const Model &modelIn(const JoinedSource &source)
{
    return modelOf(*source.rooted.checkpoint());
}

/// Returns whether the key lies inside the root. One outside gets a name that the joined tree cannot have.
bool rekey(std::string &key, const JoinedSource &source)
{
    const std::optional<std::string> joined = source.keyFor(key);
    key = joined.value_or(fmt::format("{}:{}", source.rooted.checkpoint()->path(), key));
    return joined.has_value();
}

void addComposites(Composites &all, const JoinedSource &source, bool withUpdates)
{
    for (Composite composite : modelIn(source).composites) {
        if ((!withUpdates && composite.kind == Composite::Kind::Update) || !rekey(composite.key, source))
            continue;
        for (Part &part : composite.parts)
            rekey(part.key, source);
        all.push_back(std::move(composite));
    }
}

Adapter rekeyedAdapter(const JoinedSource &source)
{
    Adapter adapter = *modelIn(source).adapter;
    std::erase_if(adapter.modules, [&](const AdaptedModule &module) { return !source.keyFor(module.path); });
    std::erase_if(adapter.saved, [&](const SavedTensor &saved) { return !source.keyFor(saved.part.key); });
    for (AdaptedModule &module : adapter.modules) {
        for (Part *part : module.parts())
            rekey(part->key, source);
    }
    for (SavedTensor &saved : adapter.saved)
        rekey(saved.part.key, source);
    return adapter;
}

/// A base may come in several files, which then have the same prefix.
std::vector<Part> weightsOfBase(const std::vector<JoinedSource> &sources, const std::string &prefix)
{
    std::vector<Part> weights;
    for (const JoinedSource &source : sources) {
        if (source.isAdapter() || source.prefix != prefix)
            continue;
        const Checkpoint &checkpoint = *source.rooted.checkpoint();
        for (Part &entry : plainEntries(checkpoint, modelIn(source).composites)) {
            const Item *item = checkpoint.find(entry.key);
            if ((!item || item->isTensor()) && rekey(entry.key, source))
                weights.push_back(std::move(entry));
        }
    }
    return weights;
}

std::optional<Merging> mergingOf(const std::vector<JoinedSource> &sources,
                                 const std::vector<double> &strengths, const Context &context)
{
    const auto base = std::ranges::find_if_not(sources, &JoinedSource::isAdapter);
    std::vector<Adapter> adapters;
    for (const JoinedSource &source : sources) {
        if (base != sources.end() && source.isAdapter())
            adapters.push_back(rekeyedAdapter(source));
    }
    if (!strengths.empty() && strengths.size() != adapters.size()) {
        throw Error(fmt::format("{} given for {}; give one for each adapter that follows the base",
                                counted(std::ssize(strengths), "strength"),
                                counted(std::ssize(adapters), "adapter")));
    }
    for (std::size_t at = 0; at < strengths.size(); ++at) {
        for (AdaptedModule &module : adapters[at].modules)
            module.factor *= strengths[at];
    }
    if (adapters.empty())
        return std::nullopt;
    // The output would get the adapter's config and files.
    if (base != sources.begin())
        adapters[0].obstacle = "the adapter comes before its base; give the base as the first source";
    Merging merging = mergeAdapters(weightsOfBase(sources, base->prefix), base->prefix, modelIn(*base).folder,
                                    adapters, context);
    if (base != sources.begin() && !merging.hasBase)
        return std::nullopt;
    return merging;
}

/// A library that reads `quantization_config` would take a merged weight for a quantised one, so the others
/// become plain with it.
void decodeWithMerged(Composites &merged, const Model &base)
{
    std::unordered_set<std::string> keys;
    for (const Composite &composite : merged)
        keys.insert(composite.key);
    const auto configOf = [&](const Composite &composite) {
        const Component *component = base.folder.componentOf(composite.key);
        return composite.kind == Composite::Kind::Quantised && component
                   ? component->config.find("quantization_config")
                   : nullptr;
    };
    std::unordered_set<const Value *> outdated;
    for (const Composite &composite : base.composites) {
        if (configOf(composite) && keys.contains(composite.key))
            outdated.insert(configOf(composite));
    }
    for (const Composite &composite : base.composites) {
        if (composite.value && outdated.contains(configOf(composite)) && !keys.contains(composite.key)) {
            merged.push_back({.kind = Composite::Kind::Merged,
                              .key = composite.key,
                              .encoding = composite.encoding,
                              .settings = Value::Map{{"decoded", true}},
                              .parts = {{composite.key, composite.value}},
                              .value = composite.value});
        }
    }
}

} // namespace

std::optional<std::string> JoinedSource::keyFor(const std::string &key) const
{
    const std::string root = rooted.wholeKey("");
    return key.starts_with(root) ? std::optional(prefix + key.substr(root.size())) : std::nullopt;
}

bool JoinedSource::isAdapter() const
{
    const Model &model = modelIn(*this);
    if (!model.adapter || model.adapter->holdsBase)
        return false;
    // A model may have layers of its own that are named like halves.
    const auto isOfPeft = [](const Component &component) { return component.library == "peft"; };
    return model.adapter->saved.empty() || isSavedAdapter(*rooted.checkpoint()) ||
           std::ranges::all_of(model.folder.components, isOfPeft);
}

Model joinedModel(const std::vector<JoinedSource> &sources, const std::vector<double> &strengths,
                  std::vector<Child> &children, const Context &context)
{
    Model model{modelIn(sources[0]).folder};
    std::optional<Merging> merging = mergingOf(sources, strengths, context);
    for (const JoinedSource &source : sources)
        addComposites(model.composites, source, !merging);
    if (merging) {
        decodeWithMerged(merging->composites, model);
        for (const Part &head : merging->untied)
            children.push_back({{head.key}, tensorNode(head.tensor)});
        std::ranges::move(merging->composites, std::back_inserter(model.composites));
    }
    return model;
}

} // namespace tensorgraft
