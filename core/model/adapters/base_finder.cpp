#include "core/model/adapters/base_finder.h"

#include "core/base/text.h"
#include "core/model/adapters/adapter_keys.h"
#include "core/model/adapters/loaded_names.h"

#include <set>

namespace tensorgraft {
namespace {

/// The words of a flattened name that tell modules apart, each with an underscore after it.
std::string wordsOf(const std::string &flat)
{
    static const Value &neutral = adapterData("neutral_words");
    std::string words;
    for (const std::string &word : splitText(flat, '_')) {
        if (!word.empty() && !isListed(neutral, word))
            words += word + '_';
    }
    return words;
}

/// The words of the first module that has any. Without dots, only the first word is known to be of it.
std::string outerWords(const std::string &name)
{
    const std::vector<std::string> segments = splitText(name, '.');
    for (const std::string &segment : segments) {
        const std::string words = wordsOf(segment);
        if (!words.empty())
            return segments.size() > 2 ? words : words.substr(0, words.find('_') + 1);
    }
    return {};
}

bool applies(const Value &rename, const Component *component)
{
    const Value *when = rename.find("when");
    return !when || (component && std::ranges::all_of(when->asMap(), [&](const Field &wanted) {
                         const Value *field = component->config.find(wanted.name);
                         return field && *field == wanted.value;
                     }));
}

/// Where the base has that network of a pipeline.
std::optional<std::string> placeOf(const std::string &component, const BaseWeights &weights,
                                   const std::string &prefix)
{
    const Value *places = adapterData("places").find(component);
    for (const Value &place : places ? places->asList() : Value::List()) {
        const std::string start = prefix + place.asText();
        if (std::ranges::any_of(weights, [&](const auto &weight) { return weight.first.starts_with(start); }))
            return place.asText();
    }
    return std::nullopt;
}

} // namespace

void BaseFinder::Network::add(const std::string &name, const std::string &key)
{
    const std::string words = wordsOf(flattened(name));
    for (const auto &[index, entry] :
         {std::pair{&byName, name}, {&byFlatName, flattened(name)}, {&byWords, words}}) {
        if (const auto [found, isNew] = index->try_emplace(entry, key); !isNew)
            found->second.clear();
    }
    const std::string outer = outerWords(name);
    outerByInnerWords.emplace(words.substr(outer.size()), outer);
}

std::vector<std::string> BaseFinder::Network::spellingsOf(const std::string &name) const
{
    std::vector<std::string> spellings = {wordsOf(flattened(name))};
    for (const Value *names : renames) {
        if (std::string other = wordsOf(renamed(flattened(name), *names)); other != spellings[0])
            spellings.push_back(std::move(other));
    }
    return spellings;
}

std::string BaseFinder::Network::find(const std::string &name, const Shift &by) const
{
    if (const auto found = byName.find(name); found != byName.end())
        return found->second;
    if (const auto found = byFlatName.find(flattened(name)); found != byFlatName.end())
        return found->second;
    for (const std::string &words : spellingsOf(name)) {
        auto found = words.starts_with(by.removed) ? byWords.find(by.added + words.substr(by.removed.size()))
                                                   : byWords.end();
        // A head lies outside the module that the others are in.
        found = found == byWords.end() ? byWords.find(words) : found;
        if (found != byWords.end())
            return found->second;
    }
    return {};
}

/// Takes the one shift that all the names need, so that no module is found by chance.
void BaseFinder::Network::chooseShift(const std::vector<std::string> &names)
{
    std::map<Shift, std::size_t> votes;
    std::size_t found = 0;
    for (const std::string &name : names) {
        if (!find(name, {}).empty()) {
            ++found;
            continue;
        }
        std::set<Shift> possible;
        const std::string outer = outerWords(name);
        for (const std::string &words : spellingsOf(name)) {
            for (auto [inner, end] = outerByInnerWords.equal_range(words); inner != end; ++inner)
                possible.insert({.added = inner->second});
            if (words.starts_with(outer) && byWords.contains(words.substr(outer.size())))
                possible.insert({.removed = outer});
        }
        for (const Shift &one : possible)
            ++votes[one];
    }
    const auto best = std::ranges::max_element(votes, {}, [](const auto &vote) { return vote.second; });
    if (best != votes.end() && best->second >= found &&
        std::ranges::count(votes, best->second, [](const auto &vote) { return vote.second; }) == 1)
        shift = best->first;
}

BaseFinder::BaseFinder(const BaseWeights &weights, const std::string &prefix, const ModelFolder &folder,
                       const Adapter &adapter)
{
    std::map<std::string, std::vector<std::string>> names;
    for (const AdaptedModule &module : adapter.modules) {
        for (const AdaptedModule::Target &target : module.targets)
            names[module.component].push_back(module.name + '.' + target.parameter);
    }
    for (const SavedTensor &saved : adapter.saved) {
        if (std::vector<std::string> &ofComponent = names[saved.component]; adapter.modules.empty())
            ofComponent.push_back(saved.name);
    }
    for (const auto &[component, ofComponent] : names) {
        Network &network = m_networks[component];
        const std::optional<std::string> place = placeOf(component, weights, prefix);
        const std::string start = prefix + place.value_or("");
        std::vector<std::string> atTop;
        for (const auto &[key, tensor] : weights) {
            const std::string name = key.starts_with(start) ? key.substr(start.size()) : "";
            const std::size_t folderLength = name.rfind('/') + 1;
            // A network that the pipeline lacks must not be looked for in the others.
            if (!name.empty() && (folderLength == 0 || component.empty()))
                network.add(name.substr(folderLength), key);
            if (!name.empty() && folderLength == 0)
                atTop.push_back(name);
        }
        const Component *owner = folder.componentOf(place.value_or(""));
        const LoadedNames inMemory(owner ? owner->config : Value(), atTop);
        for (const std::string &name : atTop)
            network.byName.try_emplace(inMemory.of(name), start + name);
        for (const Value &rename : adapterData("renames").asList()) {
            if (applies(rename, owner))
                network.renames.push_back(&rename.at("names"));
        }
        network.chooseShift(ofComponent);
    }
}

std::string BaseFinder::find(const std::string &component, const std::string &name) const
{
    const Network &network = m_networks.at(component);
    return network.find(name, network.shift);
}

std::vector<FusedShare> BaseFinder::sharesInBase(const AdaptedModule &module,
                                                 const BaseWeights &weights) const
{
    const std::vector<FusedShare> shares = sharesOf(module);
    const auto isInBase = [&](const FusedShare &share) {
        const auto weight = weights.find(find(module.component, share.module.name + ".weight"));
        return weight != weights.end() && weight->second &&
               weight->second->shape() ==
                   Shape{share.module.up.tensor->shape()[0], module.down.tensor->shape()[1]};
    };
    const bool isApart = !shares.empty() && find(module.component, module.name + ".weight").empty() &&
                         std::ranges::all_of(shares, isInBase);
    return isApart ? shares : std::vector<FusedShare>();
}

} // namespace tensorgraft
