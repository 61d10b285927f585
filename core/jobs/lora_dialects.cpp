#include "core/jobs/lora_dialects.h"

#include "core/base/json.h"
#include "core/model/adapters/adapter_configs.h"
#include "core/model/adapters/adapter_keys.h"
#include "core/model/adapters/peft_fields.h"
#include "core/ops/parts.h"

#include <ranges>

namespace tensorgraft::jobs {
namespace {

using Dialect = LoraConvertRequest::Dialect;

std::int64_t rankOf(const AdaptedModule &module)
{
    return module.targets[0].rank;
}

/// The alpha that gives its scale without rsLoRA.
double plainAlphaOf(const AdaptedModule &module)
{
    const AdaptedModule::Target &target = module.targets[0];
    return module.isRankStabilised ? module.scale(target).value_or(0) * static_cast<double>(target.rank)
                                   : module.factor * target.alpha.value_or(0);
}

/// Files for other programs have it, and diffusers takes it off where it must.
std::string withOptionalModule(const Destination &destination)
{
    for (const auto &[outer, start] : adapterData("optional_modules").asMap()) {
        if (destination.network.starts_with("text_encoder") && destination.name.starts_with(start.asText()))
            return outer + destination.name;
    }
    return destination.name;
}

class DialectWriter {
public:
    DialectWriter(const std::vector<Destination> &destinations, const LoraConvertRequest &request)
        : m_to(request.to), m_keepsDigits(!request.how.dtype)
    {
        for (const Destination &destination : destinations)
            m_byNetwork[m_to == Dialect::Peft ? "" : destination.network].push_back(&destination);
    }

    Recipe write() &&
    {
        Value metadata = Value::Map();
        for (const auto &[network, destinations] : m_byNetwork) {
            const Value config = addNetwork(destinations);
            if (m_to == Dialect::Peft)
                m_recipe.output.files = {literalSetting("adapter_config.json", config)};
            for (const Field &field : config.asMap())
                metadata.set(network + '.' + field.name, field.value);
        }
        // The shares of a fused module each take its tensors.
        std::unordered_set<std::string_view> takenLater;
        for (Rule &rule : std::views::reverse(m_recipe.rules))
            rule.also = rule.kind == Rule::Kind::Move && !takenLater.insert(rule.from[0]).second;
        if (m_dropsAlphas)
            m_recipe.rules.push_back({.kind = Rule::Kind::Drop, .from = {"<module...>.alpha"}});
        m_recipe.rules.push_back({.kind = Rule::Kind::Drop, .from = {"<k...>"}});
        m_recipe.description = m_to == Dialect::Peft    ? "An adapter for PEFT"
                               : m_to == Dialect::Kohya ? "An adapter in kohya's dialect"
                                                        : "An adapter for diffusers";
        m_recipe.sourceRoots = {std::string(wholeFile)};
        m_recipe.output.metadata = {literalSetting(
            std::string(configMetadataName), m_to == Dialect::Diffusers ? Value(toJson(metadata)) : Value())};
        return std::move(m_recipe);
    }

private:
    /// Returns its config.
    Value addNetwork(const std::vector<const Destination *> &destinations)
    {
        std::vector<double> alphas;
        alphas.reserve(destinations.size());
        for (const Destination *destination : destinations)
            alphas.push_back(plainAlphaOf(*destination->module));
        const double usual = commonest(alphas);
        std::vector<ConfiguredModule> configured;
        for (const Destination *destination : destinations) {
            const AdaptedModule &module = *destination->module;
            // diffusers loses the alphas of kohya's attention layers unless all are alike, and other readers
            // of its own files ignore the metadata. What the alpha does not say goes into B.
            const double alpha = m_to == Dialect::Peft                  ? plainAlphaOf(module)
                                 : m_to == Dialect::Kohya && usual != 0 ? usual
                                                                        : static_cast<double>(rankOf(module));
            addModule(*destination, alpha);
            if (module.method == AdaptedModule::Method::LowRank)
                configured.push_back(
                    {m_to == Dialect::Peft ? destination->name : withoutOptionalModule(destination->name),
                     rankOf(module), alpha});
        }
        Value config = configured.empty() ? Value::Map() : peftFieldsFor(configured);
        const auto any = [&](const auto &test) {
            return std::ranges::any_of(destinations, test,
                                       [](const Destination *one) { return one->module; });
        };
        config.set("use_dora",
                   any([](const AdaptedModule *one) { return one->magnitude.tensor != nullptr; }));
        if (any([](const AdaptedModule *one) { return one->bias.tensor != nullptr; }))
            config.set("lora_bias", true);
        if (any([](const AdaptedModule *one) { return one->fanInFanOut.value_or(false); }))
            config.set("fan_in_fan_out", true);
        return config;
    }

    std::string pathOf(const Destination &destination) const
    {
        if (m_to == Dialect::Peft)
            return std::string(peftPrefix) + destination.name;
        if (m_to == Dialect::Diffusers)
            return destination.network + '.' + withOptionalModule(destination);
        const Value &network = adapterData("networks").at(destination.network);
        const Value *numbered = network.find("kohya_beside_others");
        const bool hasOthers = std::ranges::any_of(m_byNetwork, [&](const auto &other) {
            return other.first.starts_with(destination.network + '_');
        });
        const std::string flat = flattened(withOptionalModule(destination));
        return (numbered && hasOthers ? *numbered : network.at("kohya")).asText() +
               flat.substr(1, flat.size() - 2);
    }

    void addMove(const Composite::Part &part, const std::string &key, std::vector<OpStep> ops = {})
    {
        m_recipe.rules.push_back(ruleFor({part.key}, {key}, std::move(ops)));
    }

    std::vector<OpStep> scaling(const Tensor &tensor, double factor, std::vector<OpStep> ops = {}) const
    {
        if (factor != 1 && m_keepsDigits && bitsOf(tensor.dtype()) < 32)
            ops.push_back({"cast", Value::Map{{"dtype", "float32"}}});
        if (factor != 1)
            ops.push_back({"scale", Value::Map{{"factor", factor}}});
        return ops;
    }

    void addModule(const Destination &destination, double alpha)
    {
        const AdaptedModule &module = *destination.module;
        const std::string path = pathOf(destination);
        const bool isKohya = m_to == Dialect::Kohya;
        const double factor = plainAlphaOf(module) == alpha ? 1 : plainAlphaOf(module) / alpha;
        if (module.method == AdaptedModule::Method::Bias) {
            addMove(module.bias, path + ".lora_B.bias", scaling(*module.bias.tensor, factor));
            return;
        }
        const std::int64_t first = destination.share.firstRow;
        const std::int64_t rows = destination.share.module.up.tensor->shape()[0];
        std::vector<OpStep> share;
        if (rows != module.up.tensor->shape()[0])
            share = {{"slice", Value::Map{{"dim", 0}, {"start", first}, {"stop", first + rows}}}};
        addMove(module.down, path + (isKohya ? ".lora_down.weight" : ".lora_A.weight"));
        addMove(module.up, path + (isKohya ? ".lora_up.weight" : ".lora_B.weight"),
                scaling(*module.up.tensor, factor, share));
        if (module.magnitude.tensor) {
            const std::size_t axes = module.down.tensor->rank();
            const Shape shape = module.hasMagnitudePerInput ? module.magnitude.tensor->shape()
                                : isKohya                   ? withSizes(Shape(axes, 1), 0, 1, {rows})
                                : axes == 2                 ? Shape{rows}
                                                            : withSizes(Shape(axes, 1), 1, 1, {rows});
            share.push_back({"reshape", Value::Map{{"shape", Value::listOf(shape)}}});
            addMove(module.magnitude, path + (isKohya ? ".dora_scale" : ".lora_magnitude_vector"), share);
        }
        if (isKohya)
            addAlpha(module, path + ".alpha", alpha);
        else
            m_dropsAlphas |= !module.alpha.key.empty();
    }

    void addAlpha(const AdaptedModule &module, const std::string &key, double alpha)
    {
        const std::vector<OpStep> ops = {{"cast", Value::Map{{"dtype", "float32"}}},
                                         {"fill", Value::Map{{"value", alpha}}}};
        if (module.alpha.tensor) {
            addMove(module.alpha, key, ops);
            return;
        }
        Rule &rule = m_recipe.rules.emplace_back(ruleFor({key}, {}, ops));
        rule.kind = Rule::Kind::Init;
        rule.shape = Value::List();
    }

    Dialect m_to;
    bool m_keepsDigits;
    std::map<std::string, std::vector<const Destination *>> m_byNetwork;
    bool m_dropsAlphas = false;
    Recipe m_recipe;
};

} // namespace

Recipe dialectRecipe(const std::vector<Destination> &destinations, const LoraConvertRequest &request)
{
    return DialectWriter(destinations, request).write();
}

std::string withoutOptionalModule(const std::string &name)
{
    for (const auto &[outer, start] : adapterData("optional_modules").asMap()) {
        if (name.starts_with(outer + start.asText()))
            return name.substr(outer.size());
    }
    return name;
}

} // namespace tensorgraft::jobs
