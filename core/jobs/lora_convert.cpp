#include "core/jobs/lora_convert.h"

#include "core/base/text.h"
#include "core/jobs/lora_dialects.h"
#include "core/model/adapters/adapter_configs.h"
#include "core/model/adapters/adapter_keys.h"
#include "core/plan/joined_model.h"

#include <fmt/core.h>

#include <set>

namespace tensorgraft::jobs {
namespace {

using Dialect = LoraConvertRequest::Dialect;
using Method = AdaptedModule::Method;

Dialect dialectNamed(const std::string &name)
{
    if (name != "peft" && name != "kohya" && name != "diffusers")
        throw Error(fmt::format("--to takes peft, kohya or diffusers, not '{}'", name));
    return name == "peft" ? Dialect::Peft : name == "kohya" ? Dialect::Kohya : Dialect::Diffusers;
}

std::string allNetworks()
{
    std::vector<std::string> names;
    std::ranges::transform(adapterData("networks").asMap(), std::back_inserter(names), &Field::name);
    return joinText(names, ", ");
}

/// The adapter, with only the modules of the network that is asked for, and with the scale that is given.
Adapter adapterOf(const LoraConvertRequest &request)
{
    Adapter adapter = *modelOf(*request.adapter.checkpoint).adapter;
    if (!request.network.empty()) {
        const Value *component = adapterData("components").find(request.network + '.');
        if (!component || !adapterData("networks").find(request.network))
            throw Error(fmt::format("--network takes one of {}, not '{}'", allNetworks(), request.network));
        const auto isOfOther = [&](const auto &one) {
            return !one.component.empty() && one.component != component->asText();
        };
        std::erase_if(adapter.modules, isOfOther);
        std::erase_if(adapter.saved, isOfOther);
        for (AdaptedModule &module : adapter.modules)
            module.component = component->asText();
    }
    if (adapter.modules.empty())
        throw FileError(request.adapter.checkpoint->path(),
                        "it has no halves" + (request.network.empty() ? "" : " for the " + request.network));
    bool lacksScale = false;
    for (AdaptedModule &module : adapter.modules) {
        if (module.obstacle.empty() || !module.unsupported.empty() || module.method == Method::Tokens)
            continue;
        lacksScale = true;
        module.obstacle = request.scale
                              ? ""
                              : "the adapter's scale is not stated; put its adapter_config.json beside "
                                "the file, or give --scale, which is 1 for a file that diffusers loads";
        module.targets[0].alpha = request.scale.value_or(0) * static_cast<double>(module.targets[0].rank);
    }
    if (request.scale && !lacksScale)
        throw FileError(request.adapter.checkpoint->path(), "it states its scale; leave out --scale");
    return adapter;
}

std::optional<AdapterBase> baseOf(const LoraConvertRequest &request)
{
    if (!request.base)
        return std::nullopt;
    const Rooted rooted(request.base->checkpoint);
    const Model &model = modelOf(*rooted.checkpoint());
    AdapterBase base{.folder = model.folder};
    const std::string root = rooted.wholeKey("");
    for (const Composite::Part &entry : plainEntries(*rooted.checkpoint(), model.composites)) {
        if (entry.key.starts_with(root))
            base.weights[entry.key.substr(root.size())] = entry.tensor;
    }
    return base;
}

std::string obstacleOf(const Destination &destination, const LoraConvertRequest &request)
{
    const AdaptedModule &module = *destination.module;
    const bool isKohya = request.to == Dialect::Kohya;
    if (!module.obstacle.empty())
        return module.obstacle;
    if (module.method == Method::Tokens || module.isEmbedding || module.targets.size() > 1 ||
        (module.method == Method::LowRank && module.targets[0].parameter != "weight"))
        return "only PEFT adapts tokens, embeddings, experts and MultiheadAttention; merge the adapter "
               "instead";
    if (module.mid.tensor || (module.hasMagnitudePerInput && !isKohya))
        return "they have a middle factor, or a magnitude for each input; merge the adapter instead";
    if (module.method == Method::Bias && isKohya)
        return "kohya's dialect has no lora_bias; merge the adapter instead";
    if (!module.scale(module.targets[0]))
        return "their alpha has no value; use the file itself";
    if (!destination.obstacle.empty())
        return destination.obstacle;
    if (request.to != Dialect::Peft && !adapterData("networks").find(destination.network))
        return "nothing tells which network they are for; give --network, with one of " + allNetworks();
    if (request.to == Dialect::Peft && !request.base &&
        withoutOptionalModule(destination.name) != destination.name)
        return "their names depend on the model's class; give --base";
    return {};
}

/// Leaves out of the `destinations` those that the dialect cannot hold.
Diagnostics takeObstacles(std::vector<Destination> &destinations, const Adapter &adapter,
                          const LoraConvertRequest &request)
{
    std::map<std::string, std::vector<std::string>> byCause;
    std::erase_if(destinations, [&](const Destination &destination) {
        const std::string obstacle = obstacleOf(destination, request);
        if (!obstacle.empty() && destination.share.firstRow == 0)
            byCause[obstacle].push_back(destination.module->path);
        return !obstacle.empty();
    });
    // A config has one use_dora.
    std::set<std::string> withDora;
    for (const Destination &destination : destinations) {
        if (destination.module->magnitude.tensor && request.to != Dialect::Kohya)
            withDora.insert(destination.network);
    }
    std::erase_if(destinations, [&](const Destination &destination) {
        const AdaptedModule &module = *destination.module;
        const bool isOdd = withDora.contains(destination.network) && !module.magnitude.tensor;
        if (isOdd)
            byCause["they are no DoRA, as the others are; merge the adapter instead"].push_back(module.path);
        return isOdd;
    });
    for (const SavedTensor &saved : adapter.saved)
        byCause["they are whole tensors, and no halves; merge the adapter instead"].push_back(saved.part.key);
    Diagnostics problems;
    for (const auto &[cause, names] : byCause) {
        problems.push_back(
            {.kind = "adapter",
             .message = fmt::format("{} cannot be converted ({}): {}", counted(std::ssize(names), "module"),
                                    listSome(names, 2), cause)});
    }
    return problems;
}

void requireOneNetwork(const Adapter &adapter, const std::string &path)
{
    if (std::ranges::count(adapter.modules, adapter.modules[0].component, &AdaptedModule::component) <
        std::ssize(adapter.modules))
        throw FileError(path,
                        "it adapts several networks, and PEFT's adapter is for one; pick it with --network");
}

/// `transformer.` is a pipeline's network, and also the body of many language models.
void requireSurePrefix(const std::vector<Destination> &destinations, const std::string &path)
{
    const auto isTelling = [](const Destination &one) { return !networkStarting(one.name).empty(); };
    if (modelNameOf(destinations[0].module->path).prefix == "transformer." &&
        std::ranges::none_of(destinations, isTelling))
        throw FileError(path, "its keys start with `transformer.`, which may be a module of the model; give "
                              "--base, or for a pipeline's network --network transformer");
}

} // namespace

LoraConvertRequest openLoraConvertRequest(const Options &options, const Context &context)
{
    options.checkNeeds("--variant", "--base");
    LoraConvertRequest request{.to = dialectNamed(options.text("--to")),
                               .network = options.text("--network"),
                               .how = loraOutputFrom(options)};
    if (options.has("--scale"))
        request.scale = options.amount("--scale", 1, Zero::Refused);
    request.adapter = open(options.text("ADAPTER"), context);
    if (options.has("--base")) {
        request.base = open(options.text("--base"), context, options.text("--variant"));
        requireVariant(options.text("--variant"), {request.base->checkpoint});
    }
    return request;
}

ConvertResult run(const LoraConvertRequest &request, const Context &context)
{
    const CheckpointPtr &checkpoint = request.adapter.checkpoint;
    if (!JoinedSource{Rooted(checkpoint)}.isAdapter())
        throw FileError(checkpoint->path(), "it is no adapter by itself");
    LoraOutput how = request.how;
    if (request.to == Dialect::Peft)
        requirePeftFolder(how.output);
    else if (!how.output.path.ends_with(".safetensors"))
        throw FileError(how.output.path,
                        "an adapter of that dialect is one file; end its name with .safetensors");
    if (request.to == Dialect::Peft && isSavedAdapter(*checkpoint) && !request.scale)
        return convertWith({}, {request.adapter}, {}, how, context);

    const Adapter adapter = adapterOf(request);
    if (request.to == Dialect::Peft)
        requireOneNetwork(adapter, checkpoint->path());
    const std::optional<AdapterBase> base = baseOf(request);
    std::vector<Destination> destinations = destinationsOf(adapter, base ? &*base : nullptr);
    for (Destination &destination : destinations) {
        if (!request.network.empty())
            destination.network = request.network;
    }
    if (request.to == Dialect::Peft && !base && request.network.empty())
        requireSurePrefix(destinations, checkpoint->path());
    const Diagnostics problems = takeObstacles(destinations, adapter, request);
    InputFiles alsoRead;
    if (request.base)
        alsoRead.checkpoints = {request.base->checkpoint};
    return convertWith(dialectRecipe(destinations, request), {request.adapter}, problems, how, context,
                       std::move(alsoRead));
}

} // namespace tensorgraft::jobs
