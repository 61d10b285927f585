#include "core/model/adapters/adapters.h"

#include "core/model/adapters/adapter_configs.h"
#include "core/model/adapters/adapter_keys.h"
#include "core/model/adapters/filling.h"
#include "core/model/adapters/placement.h"
#include "core/ops/rounded.h"

#include <fmt/core.h>

#include <set>

namespace tensorgraft {
namespace {

using Part = Composite::Part;

/// The `decode` of an adapter's composites. Another's `encode` finds the change in it.
struct Decoder {
    ModuleChange change;
    bool hasBase;

    TensorPtr operator()(const Tensors &parts) const
    {
        std::size_t next = hasBase ? 1 : 0;
        const ModuleChange other = change.withParts(parts, next);
        if (hasBase && !parts[0])
            throw Error("the adapter's base cannot be decoded");
        if (hasBase)
            return changed(parts[0], {other});
        const TensorPtr added = addend(other);
        return rounded(added, parts[0]->dtype());
    }
};

Tensors tensorsOf(const Composite &composite)
{
    Tensors tensors;
    for (const Part &part : composite.parts)
        tensors.push_back(part.tensor);
    return tensors;
}

/// What a source's composite does, if it is an adapter's, with or without a base.
std::optional<ModuleChange> changeIn(const Composite *composite, bool hasBase)
{
    const Decoder *decoder = composite ? composite->decode.target<Decoder>() : nullptr;
    if (!decoder || decoder->hasBase != hasBase)
        return std::nullopt;
    std::size_t next = hasBase ? 1 : 0;
    return decoder->change.withParts(tensorsOf(*composite), next);
}

Tensors encodeUpdate(const ModuleChange &change, const Composite *from)
{
    const std::optional<ModuleChange> source = changeIn(from, false);
    if (!source)
        throw Error("the target is an adapter, which only another adapter's halves can fill, and without "
                    "ops; write rules for the halves themselves");
    return partsMeaning(*source, change);
}

Tensors encodeAdapted(const ModuleChange &change, const TensorPtr &plain, const Composite *from)
{
    const auto withBase = [](const TensorPtr &base, Tensors parts) {
        parts.insert(parts.begin(), base);
        return parts;
    };
    if (const std::optional<ModuleChange> source = changeIn(from, true)) {
        try {
            return withBase(from->parts[0].tensor, partsMeaning(*source, change));
        } catch (const Error &) {
            // The base can take what the halves cannot.
            if (!plain)
                throw;
        }
    }
    return withBase(plain, partsChangingNothing(plain, change));
}

Composite compositeOf(std::string key, const ModuleChange &change, const Part *base)
{
    Composite composite{.kind = base ? Composite::Kind::Adapted : Composite::Kind::Update,
                        .key = std::move(key),
                        .encoding = change.module.encoding(),
                        .settings = change.settings(),
                        .parts = change.module.storedParts(),
                        .decode = Decoder{change, base != nullptr}};
    if (base)
        composite.parts.insert(composite.parts.begin(), *base);
    if (!change.module.metadata.empty())
        composite.metadata = {change.module.metadata};
    composite.encode = [change, hasBase = base != nullptr](const TensorPtr &plain, const Composite *from) {
        return hasBase ? encodeAdapted(change, plain, from) : encodeUpdate(change, from);
    };
    try {
        composite.value = composite.decode(tensorsOf(composite));
    } catch (const Error &error) {
        composite.obstacle = error.what();
    }
    return composite;
}

/// One whose first part is its value, and whose other parts may be that too.
Composite standingFor(std::string key, std::string encoding, std::vector<Part> parts)
{
    Composite composite{.kind = Composite::Kind::Adapted,
                        .key = std::move(key),
                        .encoding = std::move(encoding),
                        .parts = std::move(parts)};
    composite.value = composite.parts[0].tensor;
    if (!composite.value)
        composite.obstacle = "the adapter's base cannot be decoded";
    composite.decode = [](const Tensors &tensors) { return tensors.at(0); };
    composite.encode = [count = composite.parts.size()](const TensorPtr &plain, const Composite *) {
        return Tensors(count, plain);
    };
    return composite;
}

void addModules(Composites &composites, const Adapter &adapter, const std::vector<Part> &entries,
                const Checkpoint &checkpoint, const Context &context)
{
    const Unwrapper unwrap(adapter.modules);
    std::unordered_set<std::string> taken;
    for (const AdaptedModule &module : adapter.modules) {
        for (const Part &part : module.storedParts())
            taken.insert(part.key);
    }
    BaseWeights weights;
    std::unordered_map<std::string, const Part *> stored;
    for (const Part &entry : entries) {
        context.throwIfStopped();
        const Item *item = checkpoint.find(entry.key);
        if (taken.contains(entry.key) || (item && !item->isTensor()))
            continue;
        std::string key = adapter.holdsBase ? unwrap(entry.key) : entry.key;
        // Where a key is there both wrapped and plain, each stays as it is.
        if (key != entry.key && (checkpoint.find(key) || stored.contains(key)))
            key = entry.key;
        weights[key] = entry.tensor;
        stored[key] = &entry;
    }

    const auto find = [&](const AdaptedModule &module, const std::string &parameter) {
        const std::string key = unwrap(module.path) + '.' + parameter;
        return weights.contains(key) ? key : "";
    };
    std::unordered_set<std::string> made;
    for (PlacedModule &placement : placeModules(adapter.modules, weights, find)) {
        context.throwIfStopped();
        ModuleChange &change = placement.change;
        const bool hasBase = !placement.key.empty() && !made.contains(placement.key);
        std::string key =
            hasBase ? placement.key : unwrap(change.module.path) + '.' + change.target.parameter;
        if (!hasBase && (change.module.targets.size() > 1 || made.contains(key) || checkpoint.find(key))) {
            key = change.module.path + ".lora";
            if (change.module.obstacle.empty())
                change.module.obstacle = "only the base tells which of its target_parameters the adapter's "
                                         "halves are for; give the base as the first source";
        } else if (!hasBase && adapter.holdsBase && change.module.obstacle.empty()) {
            change.module.obstacle =
                "the adapter changes it, but the base has no such tensor; `drop` the adapter's tensors";
        }
        made.insert(key);
        Composite composite = compositeOf(key, change, hasBase ? stored.at(key) : nullptr);
        if (!hasBase && adapter.holdsBase)
            composite.kind = Composite::Kind::Adapted;
        composites.push_back(std::move(composite));
    }
    if (!adapter.holdsBase)
        return;
    for (const Part &entry : entries) {
        const std::string key = unwrap(entry.key);
        if (const auto found = stored.find(key);
            key != entry.key && found != stored.end() && found->second == &entry && !made.contains(key))
            composites.push_back(standingFor(key, "wrapped by an adapter", {entry}));
    }
}

/// `X.modules_to_save.NAME.weight` takes the place of `X.original_module.weight`.
void addSavedModules(Composites &composites, const Checkpoint &checkpoint)
{
    constexpr std::string_view copies = ".modules_to_save.";
    const std::vector<Part> entries = plainEntries(checkpoint, composites);
    std::unordered_map<std::string_view, const Part *> byKey;
    for (const Part &entry : entries)
        byKey[entry.key] = &entry;
    std::unordered_map<std::string, std::size_t> positions;
    std::set<std::string> names;
    const std::size_t first = composites.size();
    for (const Part &entry : entries) {
        const std::size_t at = entry.key.find(copies);
        const std::size_t end = at == std::string::npos ? at : entry.key.find('.', at + copies.size());
        if (end == std::string::npos)
            continue;
        const std::string owner = entry.key.substr(0, at);
        const std::string rest = entry.key.substr(end);
        const auto original = byKey.find(owner + ".original_module" + rest);
        if (original == byKey.end() || byKey.contains(owner + rest))
            continue;
        names.insert(entry.key.substr(at + copies.size(), end - at - copies.size()));
        if (const auto [found, isNew] = positions.try_emplace(owner + rest, composites.size()); isNew)
            composites.push_back(standingFor(owner + rest, "saved module", {entry, *original->second}));
        else
            composites[found->second].parts.push_back(entry);
    }
    for (std::size_t index = first; index < composites.size() && names.size() > 1; ++index) {
        Composite &composite = composites[index];
        composite = standingFor(composite.key, composite.encoding, composite.parts);
        composite.value = nullptr;
        composite.obstacle = severalAdapters({names.begin(), names.end()});
    }
}

} // namespace

std::shared_ptr<const Adapter> addAdaptedWeights(Composites &composites, const Checkpoint &checkpoint,
                                                 const ModelFolder &folder, const Context &context)
{
    if (!isSavedAdapter(checkpoint) && std::ranges::none_of(checkpoint.items(), mayBeOfAdapter, &Item::key))
        return nullptr;
    const std::vector<Part> entries = plainEntries(checkpoint, composites);
    std::optional<Adapter> adapter = readAdapter(entries, checkpoint, folder, context);
    if (adapter)
        addModules(composites, *adapter, entries, checkpoint, context);
    if (!adapter || adapter->holdsBase)
        addSavedModules(composites, checkpoint);
    return adapter ? std::make_shared<Adapter>(std::move(*adapter)) : nullptr;
}

} // namespace tensorgraft
