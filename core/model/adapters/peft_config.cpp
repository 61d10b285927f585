#include "core/model/adapters/peft_config.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/checkpoint/buffers.h"
#include "core/model/adapters/adapter_keys.h"

#include <fmt/core.h>

#include <cmath>

namespace tensorgraft {
namespace {

/// PEFT's, for both `r` and `lora_alpha`.
constexpr double defaultRankAndAlpha = 8;
constexpr double maxAdapterRank = 1e9;
constexpr std::int64_t maxExperts = 4096;

bool isTruthy(const Value &value)
{
    return !value.isNull() && value != Value(false) && value != Value(0) && value != Value("") &&
           value != Value(Value::List()) && value != Value(Value::Map());
}

} // namespace

PeftConfig::PeftConfig(Value fields, std::string origin)
    : m_fields(std::move(fields)), m_origin(std::move(origin))
{
    try {
        check();
        for (const auto &[name, patterns] :
             {std::pair{"rank_pattern", &m_ranks}, {"alpha_pattern", &m_alphas}}) {
            try {
                if (isSet(name))
                    *patterns = ModulePatterns(field(name).asMap());
            } catch (const Error &error) {
                throw Error(fmt::format("has a faulty {}: {}", name, error.what()));
            }
        }
    } catch (const Error &error) {
        m_obstacle = fmt::format("the adapter's {} {}", m_origin, error.what());
    }
}

const Value &PeftConfig::field(std::string_view name) const
{
    static const Value absent;
    const Value *found = m_fields.find(name);
    return found ? *found : absent;
}

bool PeftConfig::isSet(std::string_view name) const
{
    return isTruthy(field(name));
}

void PeftConfig::check() const
{
    if (!m_fields.isMap())
        throw Error(fmt::format("cannot be read: {}; mend it",
                                m_fields.isText() ? m_fields.asText() : "it is no map"));
    if (const Value &type = field("peft_type");
        isTruthy(type) && type != "LORA" && type != "TRAINABLE_TOKENS")
        throw Error(fmt::format("has the peft_type {}, which is not computed here; merge it with PEFT",
                                describe(type)));
    if (const Value &start = field("init_lora_weights");
        start.isText() &&
        !isListed(adapterData("initialisations_that_keep_the_base"), lowerCase(start.asText()))) {
        throw Error(
            fmt::format("has init_lora_weights {}, which changes the base too; merge it with PEFT, or set "
                        "that field to true if the base is the changed one",
                        describe(start)));
    }
    for (const auto &[name, value] : m_fields.asMap()) {
        if (isTruthy(value) && !isListed(adapterData("computed_fields"), name) &&
            !isListed(adapterData("harmless_fields"), name)) {
            throw Error(
                fmt::format("sets {}, which is not computed here; merge it with PEFT, or remove that field "
                            "if it has no effect on the model",
                            name));
        }
    }
    for (const std::string_view name : {"r", "lora_alpha"}) {
        if (m_fields.find(name) && !(field(name).isNumber() && std::isfinite(field(name).asNumber())))
            throw Error(fmt::format("has {} for {}; make it a number", describe(field(name)), name));
    }
}

bool PeftConfig::savesCopyOf(std::string_view parameter) const
{
    const Value &saved = field("modules_to_save");
    // PEFT compares the ends of names as text, so `norm` takes `input_layernorm` too.
    return saved.isList() && std::ranges::any_of(saved.asList(), [&](const Value &name) {
               return name.isText() && parameter.find(name.asText() + '.') != std::string_view::npos;
           });
}

AdaptedModule::Target PeftConfig::target(const std::string &name, std::string parameter) const
{
    const auto general = [&](std::string_view number) {
        return field(number).isNull() ? defaultRankAndAlpha : field(number).asNumber();
    };
    const double rank = m_ranks.find(name).value_or(general("r"));
    const std::optional<double> alpha = m_alphas.find(name);
    return {std::move(parameter), rank >= 1 && rank <= maxAdapterRank ? static_cast<std::int64_t>(rank) : 0,
            alpha.value_or(general("lora_alpha")), alpha ? "alpha_pattern" : "lora_alpha"};
}

std::vector<AdaptedModule::Target> PeftConfig::parameterTargets(const std::string &name) const
{
    std::vector<AdaptedModule::Target> targets;
    if (!isSet("target_parameters"))
        return targets;
    for (const Value &wanted : field("target_parameters").asList()) {
        const std::string parameter = wanted.asText().substr(wanted.asText().rfind('.') + 1);
        if (endsWithSegments(name + '.' + parameter, wanted.asText()) &&
            std::ranges::count(targets, parameter, &AdaptedModule::Target::parameter) == 0)
            targets.push_back(target(name + '.' + parameter, parameter));
    }
    return targets;
}

std::vector<std::int64_t> PeftConfig::tokensOf(const std::string &name) const
{
    const Value &indices = field(isSet("token_indices") ? "token_indices" : "trainable_token_indices");
    if (indices.isList())
        return indices.asIntegers();
    if (indices.isMap()) {
        for (const auto &[layer, tokens] : indices.asMap()) {
            if (name.ends_with(layer))
                return tokens.asIntegers();
        }
        // A tied head shares the rows of the embedding.
        if (indices.asMap().size() == 1 && namesTiedHead(name + ".weight"))
            return indices.asMap()[0].value.asIntegers();
    }
    throw Error(
        fmt::format("the adapter has rows for tokens that trainable_token_indices in its {} does not list; "
                    "use the config that was saved with it",
                    m_origin));
}

/// PEFT did so before 0.22, and still gives such adapters that meaning. The fix was in 0.21.1.dev.
bool PeftConfig::addedOutputProjectionTwice() const
{
    const std::string version = field("peft_version").isText() ? field("peft_version").asText() : "0";
    return naturalLess(version, version.find("dev") == std::string::npos ? "0.22.0" : "0.21.1");
}

void PeftConfig::settle(AdaptedModule &module, const std::string &name, const std::string &attention) const
{
    if (!m_obstacle.empty())
        throw Error(m_obstacle);
    if (module.method == AdaptedModule::Method::Tokens)
        module.tokens = tokensOf(name);
    if (module.method != AdaptedModule::Method::LowRank)
        return;
    const auto contradiction = [&](const std::string &what) {
        return Error(
            fmt::format("{} in the adapter's {}; use the config that was saved with it", what, m_origin));
    };
    module.isRankStabilised = isSet("use_rslora");
    module.fanInFanOut = isSet("fan_in_fan_out");
    module.factor = !attention.empty() && addedOutputProjectionTwice() ? 2 : 1;
    const std::int64_t rank = module.targets[0].rank;
    if (std::vector<AdaptedModule::Target> targets = parameterTargets(name); !targets.empty()) {
        std::erase_if(targets, [&](const AdaptedModule::Target &one) {
            return one.rank == 0 || rank % one.rank != 0 || rank / one.rank > maxExperts;
        });
        if (targets.empty())
            throw contradiction(
                fmt::format("the halves' rank of {} is no multiple of r or rank_pattern", rank));
        module.targets = std::move(targets);
        return;
    }
    const std::string &wrapped = attention.empty() ? name : attention;
    module.targets = {target(wrapped, module.targets[0].parameter)};
    if (module.targets[0].rank != rank)
        throw contradiction(fmt::format("the halves' rank of {} is not the {} of r or rank_pattern", rank,
                                        module.targets[0].rank));
    for (const auto &[flag, part] : {std::pair{"use_dora", &module.magnitude}, {"lora_bias", &module.bias}}) {
        if (isSet(flag) == part->key.empty())
            throw contradiction(fmt::format("the tensors contradict {}", flag));
    }
    // PEFT would leave such halves unused. With tied weights it adapts more than it lists.
    if (const Value &listed = field("target_modules");
        listed.isList() && !keepsTies() && std::ranges::none_of(listed.asList(), [&](const Value &one) {
            return one.isText() && endsWithSegments(wrapped, one.asText());
        }))
        throw contradiction("it has halves for a module that is not among the target_modules");
}

} // namespace tensorgraft
