#include "core/model/config/weights.h"

#include "core/base/text.h"
#include "core/model/config/known.h"
#include "core/tensor/cast.h"

#include <cstring>
#include <set>

namespace tensorgraft::config {
namespace {

/// What transformers adds to a key, or takes from it, as the model has a head or none. May be empty.
std::string basePrefix(const Value &config, const Weights &weights)
{
    const Value *type = config.find("model_type");
    if (!type || !type->isText())
        return {};
    for (const Field &prefix : known("base_prefixes").asMap()) {
        if (std::ranges::count(prefix.value.asList(), *type) > 0)
            return prefix.name;
    }
    std::string own = type->asText();
    std::ranges::replace(own, '-', '_');
    if (std::ranges::count(known("prefixed_by_type").asList(), *type) > 0)
        return own;
    for (const Weight &weight : weights) {
        std::string first = weight.key.substr(0, weight.key.find('.'));
        if (first == own || (first == "transformer" && config.find("auto_map")))
            return first;
    }
    return "model";
}

/// Those that the keys have, and which so may go.
std::set<std::string> wrappersOf(const Weights &weights, const Value &config)
{
    std::set<std::string> found;
    for (const Value &wrapper : known("wrappers").asList()) {
        const std::string segment = wrapper.asText() + '.';
        const std::string inner = '.' + segment;
        // An adapter's library looks for its own wrappers.
        if (!config.find("peft_type") && std::ranges::any_of(weights, [&](const Weight &weight) {
                return weight.key.starts_with(segment) || weight.key.find(inner) != std::string::npos;
            }))
            found.insert(wrapper.asText());
    }
    return found;
}

} // namespace

PartOwners joinParts(Weights &weights, const std::vector<const Composite *> &composites,
                     std::string_view root)
{
    PartOwners owners;
    if (composites.empty())
        return owners;
    std::unordered_map<std::string, std::size_t> positions;
    for (std::size_t at = 0; at < weights.size(); ++at)
        positions.emplace(weights[at].key, at);
    // For each weight, the keys that it has taken in.
    std::unordered_map<std::size_t, std::vector<std::string>> joined;
    for (const Composite *composite : composites) {
        if (composite->kind == Composite::Kind::Update || !composite->key.starts_with(root))
            continue;
        std::optional<std::size_t> first;
        for (const Composite::Part &part : composite->parts) {
            const auto found = positions.find(part.key.substr(std::min(root.size(), part.key.size())));
            if (found == positions.end())
                continue;
            const std::size_t at = found->second;
            first = first.value_or(at);
            joined[*first].push_back(found->first);
            positions.erase(found);
            if (at != *first) {
                weights[*first].isQuantised |= weights[at].isQuantised;
                std::ranges::move(joined[at], std::back_inserter(joined[*first]));
                joined.erase(at);
                weights[at].tensor = nullptr;
            }
        }
        if (!first)
            continue;
        Weight &whole = weights[*first];
        whole.key = composite->key.substr(root.size());
        whole.tensor = whole.uncast = composite->value ? composite->value : whole.tensor;
        whole.isQuantised |= composite->kind == Composite::Kind::Quantised;
        if (composite->kind == Composite::Kind::Quantised && !composite->encoding.empty())
            whole.stored = composite;
        positions[whole.key] = *first;
    }
    for (const auto &[at, parts] : joined) {
        for (const std::string &part : parts)
            owners[part] = weights[at].key;
    }
    std::erase_if(weights, [](const Weight &weight) { return !weight.tensor; });
    return owners;
}

Weights weightsOf(const Rooted &rooted, const Composites &composites, PartOwners *owners)
{
    Weights weights;
    for (const Item *item : rooted.items()) {
        if (item->isTensor())
            weights.push_back({std::string(rooted.keyOf(*item)), item->tensor()});
    }
    std::vector<const Composite *> all;
    for (const Composite &composite : composites)
        all.push_back(&composite);
    PartOwners found = joinParts(weights, all, rooted.wholeKey(""));
    if (owners)
        *owners = std::move(found);
    return weights;
}

void nameWeights(Weights &before, Weights &after, const Value &config)
{
    const std::set<std::string> wrappers = wrappersOf(before, config);
    const std::string prefix = basePrefix(config, before);
    const auto withoutWrappers = [&](const std::string &key) {
        if (wrappers.empty())
            return key;
        std::vector<std::string> segments = splitText(key, '.');
        std::erase_if(segments, [&](const std::string &segment) { return wrappers.contains(segment); });
        return joinText(segments, ".");
    };
    // A trainer or an adapter holds the whole model as its `model`.
    const auto startsWith = [&](const char *start) {
        return [&, start](const Weight &weight) { return withoutWrappers(weight.key).starts_with(start); };
    };
    const bool isHeld = std::ranges::all_of(before, startsWith("model.")) &&
                        (prefix != "model" || std::ranges::any_of(before, startsWith("model.model.")));
    const auto removeStart = [](std::string &name, const std::string &segment) {
        if (name.starts_with(segment) && name[segment.size()] == '.')
            name.erase(0, segment.size() + 1);
    };
    for (Weights *side : {&before, &after}) {
        for (Weight &weight : *side) {
            std::string &name = weight.name = withoutWrappers(weight.key);
            if (isHeld)
                removeStart(name, "model");
            removeStart(name, prefix);
            for (const Field &ending : known("former_endings").asMap()) {
                if (name.ends_with(ending.name))
                    name.replace(name.size() - ending.name.size(), std::string::npos, ending.value.asText());
            }
        }
    }
}

bool haveSameValues(const TensorPtr &a, const TensorPtr &b, const Context &context)
{
    if (a == b)
        return true;
    if (a->shape() != b->shape() || !a->hasData() || !b->hasData() || !isFloating(a->dtype()) ||
        !isFloating(b->dtype()))
        return false;
    const TensorPtr wide[] = {a->dtype() == b->dtype() ? a : cast(a, DType::Float64),
                              a->dtype() == b->dtype() ? b : cast(b, DType::Float64)};
    const std::int64_t step = std::max({blockBytes / 8, a->efficientReadCount(), b->efficientReadCount()});
    for (std::int64_t first = 0; first < a->count(); first += step) {
        const std::int64_t count = std::min(step, a->count() - first);
        const Buffer one = wide[0]->read(first, count, context);
        if (std::memcmp(one.data(), wide[1]->read(first, count, context).data(), one.size()) != 0)
            return false;
    }
    return true;
}

} // namespace tensorgraft::config
