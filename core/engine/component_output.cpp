#include "core/engine/component_output.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/format.h"
#include "core/formats/open/libraries.h"
#include "core/model/model.h"

#include <fmt/core.h>

#include <unordered_set>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;

constexpr std::int64_t defaultShardBytes = 5'000'000'000;

bool hasKeyUnder(const Checkpoint &output, const std::string &prefix)
{
    return std::ranges::any_of(output.items(),
                               [&](const Item &item) { return item.key.starts_with(prefix); });
}

/// The one that a config among the recipe's files describes.
std::optional<Component> componentOfRecipe(const Plan &plan)
{
    for (const Library &library : allLibraries()) {
        const auto file = std::ranges::find(plan.output.files, library.configName, &Field::name);
        if (file == plan.output.files.end())
            continue;
        try {
            const Value config = file->value.isText() ? parseJson(file->value.asText()) : file->value;
            if (recognises(library, config))
                return Component{"", library.name, library.configName, config};
        } catch (const Error &) {
            // No library would recognise it either.
            continue;
        }
    }
    return std::nullopt;
}

std::string weightsNameOf(const Component &component)
{
    if (component.library.empty())
        return "model.safetensors";
    const Library &library = libraryNamed(component.library);
    const std::optional<WeightsName> read = parseWeightsName(component.weightsName);
    const bool keepsName = read && !read->isForeign() &&
                           (component.hasOwnLoader || (library.keepsName && library.looksFor(read->plain)));
    // Of several ranks, one is read.
    return !keepsName ? library.weights.front() : read->isShard ? component.weightsName : read->plain;
}

bool readsShards(const Component &component)
{
    return component.hasOwnLoader ? component.weightsName.ends_with(".json")
                                  : component.library.empty() || libraryNamed(component.library).readsShards;
}

/// Its own entries lose their prefix. It gets the others that it had, and those that are new.
Metadata metadataOf(const Component &component, const FolderLayout &layout, const Metadata &all)
{
    const ModelFolder &model = modelOf(*layout.checkpoint).folder;
    const std::string prefix = layout.base + component.prefix;
    std::unordered_set<std::string_view> ofOthers;
    for (const Component &other : model.components) {
        for (const auto &entry :
             other.prefix == prefix ? std::span<const Metadata::value_type>() : other.metadata)
            ofOthers.insert(entry.first);
    }
    for (const auto &entry : component.metadata)
        ofOthers.erase(entry.first);

    Metadata own;
    std::unordered_map<std::string, std::size_t> places;
    for (const auto &[name, text] : all) {
        const Component *owner = model.componentOf(name);
        const std::string start = owner ? owner->prefix : "";
        if (start.empty() ? ofOthers.contains(name) : start != prefix)
            continue;
        const auto [place, isNew] = places.emplace(name.substr(start.size()), own.size());
        if (isNew)
            own.emplace_back(place->first, text);
        else
            own[place->second].second = text;
    }
    // The libraries refuse a format that they do not know, and would convert what another framework saved.
    const bool isNewLibrary = component.weightsName.empty();
    for (auto &[name, text] : own) {
        if (name == "format" && !component.library.empty() &&
            (!isListed(text, "safetensors_formats") ||
             (isNewLibrary &&
              std::ranges::count(layout.checkpoint->contents().metadata, std::pair(name, text)) > 0)))
            text = "pt";
    }
    return own;
}

/// Flax, TensorFlow and ONNX name and orient their tensors in their own ways.
void checkFramework(const Plan &plan, const Component &component, Diagnostics &diagnostics)
{
    const std::optional<WeightsName> read = parseWeightsName(component.weightsName);
    const auto isRenamed = [&](const PlannedTensor &planned) {
        return planned.key.starts_with(component.prefix) && planned.sources != std::vector{planned.key};
    };
    if (!read || !read->isForeign() || (!plan.target && std::ranges::any_of(plan.tensors, isRenamed)))
        return;
    diagnostics.push_back(
        {Severity::Problem, "config",
         fmt::format(
             "the tensors have the names and layouts of {}{}, which {} does not find in {}; map them to "
             "a torch model with --target, or write one file",
             component.prefix, component.weightsName, component.library, weightsNameOf(component))});
}

ComponentOutput outputOf(const Component &component, const CheckpointPtr &content, std::int64_t maxShardBytes,
                         Diagnostics &diagnostics)
{
    ComponentOutput output{component.prefix, weightsNameOf(component)};
    output.format = &formatForOutput(output.name);
    output.shards =
        splitIntoShards(content, output.name, maxShardBytes > 0 ? maxShardBytes : defaultShardBytes);
    Diagnostics found = output.format->check(*content);
    if (output.shards.size() > 1 && !readsShards(component)) {
        output.shards = {{output.name, content}};
        if (maxShardBytes > 0)
            found.push_back({Severity::Warning, "changed",
                             fmt::format("{} is larger than --max-shard-size, since {} reads no shards of it",
                                         output.name, component.library)});
    }
    for (const Shard &shard : output.format->checkFile ? output.shards : std::vector<Shard>()) {
        const Diagnostics limits = output.format->checkFile(*shard.content);
        std::ranges::copy(limits, std::back_inserter(found));
        if (!limits.empty())
            break;
    }
    for (Diagnostic &diagnostic : found) {
        diagnostic.message.insert(0, component.prefix.empty() ? "" : component.prefix + ": ");
        diagnostic.key.insert(0, diagnostic.key.empty() ? "" : component.prefix);
        diagnostics.push_back(std::move(diagnostic));
    }
    return output;
}

} // namespace

FolderLayout folderLayoutOf(const Plan &plan, const Checkpoint &output)
{
    const Rooted &rooted = plan.target ? *plan.target : plan.source;
    FolderLayout layout{plan.target || plan.inputs.empty() ? rooted.checkpoint() : plan.inputs.front()};
    std::vector<Component> &components = layout.components;
    components = modelOf(*layout.checkpoint).folder.components;
    const std::string root = rooted.wholeKey("");
    if (!root.empty() && std::ranges::count(components, root, &Component::prefix) > 0 &&
        !hasKeyUnder(output, root)) {
        layout.base = root;
        std::erase_if(components, [&](const Component &one) { return !one.prefix.starts_with(root); });
        for (Component &component : components)
            component.prefix.erase(0, root.size());
    }

    const std::optional<Component> written =
        plan.target && !components.empty() ? std::nullopt : componentOfRecipe(plan);
    const auto top = std::ranges::find(components, std::string(), &Component::prefix);
    const auto isFilled = [&](const Component &one) { return hasKeyUnder(output, one.prefix); };
    if (written && top != components.end() && top->library != written->library) {
        layout.replacedConfig = top->configName;
        *top = *written;
    } else if (written && top == components.end() && std::ranges::none_of(components, isFilled)) {
        layout.keepsFiles = components.empty();
        components = {*written};
    } else if (components.empty()) {
        components.emplace_back();
    }
    return layout;
}

std::vector<ComponentOutput> splitIntoComponents(const Plan &plan, const FolderLayout &layout,
                                                 const CheckpointPtr &output, std::int64_t maxShardBytes,
                                                 Diagnostics &diagnostics)
{
    const ModelFolder folder{layout.components};
    const bool isSingle = folder.components.size() == 1 && folder.components.front().prefix.empty();
    std::vector<std::vector<Child>> shares(folder.components.size());
    std::vector<std::string> strays;
    for (const Item &item : isSingle ? std::span<const Item>() : output->items()) {
        const Component *component = folder.componentOf(item.key);
        // A new key with a slash is meant for a subfolder that is not there.
        if (component && (item.key.find('/', component->prefix.size()) == std::string::npos ||
                          layout.checkpoint->find(layout.base + item.key)))
            shares[component - folder.components.data()].push_back(
                {{item.key.substr(component->prefix.size())}, item.node});
        else
            strays.push_back(item.key);
    }
    if (!strays.empty()) {
        std::vector<std::string> prefixes;
        prefixes.reserve(folder.components.size());
        for (const Component &component : folder.components)
            prefixes.push_back(component.prefix.empty() ? "the top" : component.prefix);
        diagnostics.push_back(
            {Severity::Problem, "unsupported",
             fmt::format("these belong to none of the folder's components ({}); rename or drop "
                         "them, or write one file: {}",
                         listSome(prefixes, 8), listSome(strays))});
    }

    std::vector<ComponentOutput> outputs;
    for (std::size_t at = 0; at < shares.size(); ++at) {
        const Component &component = folder.components[at];
        if (!isSingle && shares[at].empty()) {
            diagnostics.push_back(
                {Severity::Problem, "left_out",
                 fmt::format(
                     "the output has no tensor for the component {}, without which the folder does not "
                     "load; keep its tensors, or convert another component alone by naming its subfolder",
                     component.prefix.empty() ? "at the top" : component.prefix)});
            continue;
        }
        Contents contents = output->contents();
        contents.metadata = metadataOf(component, layout, contents.metadata);
        if (!isSingle)
            contents.tree = mapNode(std::move(shares[at]));
        const bool isAsItWas = isSingle && contents.metadata == output->contents().metadata;
        checkFramework(plan, component, diagnostics);
        const CheckpointPtr share =
            isAsItWas ? output : CheckpointPtr(std::make_shared<Checkpoint>(std::move(contents)));
        outputs.push_back(outputOf(component, share, maxShardBytes, diagnostics));
    }
    return outputs;
}

} // namespace tensorgraft
