#include "core/model/adapters/adapter_configs.h"
#include "core/model/adapters/adapter_keys.h"
#include "core/ops/low_rank.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <cmath>
#include <set>
#include <utility>

namespace tensorgraft {
namespace {

using Method = AdaptedModule::Method;
using Part = Composite::Part;

class AdapterReader {
public:
    AdapterReader(const std::vector<Part> &entries, const Checkpoint &checkpoint, const ModelFolder &folder,
                  const Context &context)
        : m_checkpoint(checkpoint), m_configs(checkpoint, folder), m_context(context)
    {
        for (const Part &entry : entries)
            m_keys.insert(entry.key);
        std::vector<const Part *> rest;
        for (const Part &entry : entries) {
            context.throwIfStopped();
            if (const std::optional<AdapterKey> key =
                    entry.tensor ? parseAdapterKey(entry.key) : std::nullopt)
                add(*key, entry);
            else
                rest.push_back(&entry);
        }
        for (const Part *entry : rest) {
            if (!addToModule(*entry) && entry->tensor)
                m_whole.push_back(entry);
        }
    }

    std::optional<Adapter> read() &&
    {
        const Unwrapper unwrap(m_adapter.modules);
        // A saved adapter has no names in its keys, and may have the `base_layer` of an embedding.
        const bool mayBeWhole = !m_names.empty() || m_hasUnknownMethod;
        std::unordered_set<std::string> plainKeys;
        for (const std::string_view key : m_keys)
            plainKeys.insert(mayBeWhole ? unwrap(key) : std::string(key));
        std::vector<AdaptedModule> biases;
        for (AdaptedModule &module : m_adapter.modules) {
            m_context.throwIfStopped();
            settle(module, unwrap);
            m_adapter.holdsBase |=
                std::ranges::any_of(module.targets, [&](const AdaptedModule::Target &target) {
                    return plainKeys.contains(unwrap(module.path) + '.' + target.parameter);
                });
            if (!module.bias.key.empty() && module.method == Method::LowRank)
                biases.push_back(takeBias(module));
        }
        std::ranges::move(biases, std::back_inserter(m_adapter.modules));
        m_adapter.holdsBase &= !m_isSavedByPeft || !m_names.empty();
        if (m_adapter.modules.empty() && !m_isSavedByPeft)
            return std::nullopt;
        if (!m_adapter.holdsBase) {
            for (const Part *entry : m_whole)
                addSaved(*entry, unwrap(entry->key));
        }
        return std::move(m_adapter);
    }

private:
    AdaptedModule &moduleAt(std::string_view path)
    {
        const auto [found, isNew] = m_positions.try_emplace(std::string(path), m_adapter.modules.size());
        if (isNew)
            m_adapter.modules.emplace_back().path = path;
        return m_adapter.modules[found->second];
    }

    static void addUnsupported(AdaptedModule &module, const Part &entry, std::string_view method)
    {
        module.others.push_back(entry);
        module.unsupported = fmt::format("the adapter has tensors of {}, which is not computed here; merge "
                                         "it with the library that made it",
                                         method);
    }

    void add(const AdapterKey &key, const Part &entry)
    {
        static const std::map<std::string_view, Part AdaptedModule::*> roles = {
            {"down", &AdaptedModule::down},
            {"up", &AdaptedModule::up},
            {"embedding_down", &AdaptedModule::down},
            {"embedding_up", &AdaptedModule::up},
            {"mid", &AdaptedModule::mid},
            {"magnitude", &AdaptedModule::magnitude},
            {"bias", &AdaptedModule::bias},
            {"rows", &AdaptedModule::rows}};
        AdaptedModule &module = moduleAt(key.path);
        if (!key.adapterName.empty())
            m_names.emplace(key.adapterName);
        const auto role = roles.find(key.role);
        if (key.role.empty()) {
            addUnsupported(module, entry, key.method);
            m_hasUnknownMethod = true;
        } else if (role == roles.end()) {
            module.others.push_back(entry);
        } else if (!(module.*role->second).key.empty()) {
            addUnsupported(module, entry, "two spellings for one module");
        } else {
            module.*role->second = entry;
            module.isEmbedding |= key.role.starts_with("embedding");
            if (role->second == &AdaptedModule::down)
                module.dialect = key.dialect;
            // A flat one is for the outputs, and so is PEFT's [1, out, 1, 1].
            if (key.role == "magnitude" && key.dialect == AdaptedModule::Dialect::Kohya)
                module.hasMagnitudePerInput = entry.tensor->rank() > 1 && entry.tensor->shape()[0] == 1;
        }
    }

    /// An alpha, or what lies in a wrapped module beside its base and has no name that is known.
    bool addToModule(const Part &entry)
    {
        const std::string &key = entry.key;
        const bool isInPeftModel = key.find(peftPrefix) != std::string::npos;
        for (std::size_t dot = key.rfind('.'); dot != std::string::npos && dot > 0;
             dot = key.rfind('.', dot - 1)) {
            const std::string path = key.substr(0, dot);
            const std::string_view rest = std::string_view(key).substr(dot);
            if (rest.starts_with(baseLayer))
                return false;
            const bool isModule = m_positions.contains(path);
            if (isModule && rest == ".alpha") {
                moduleAt(path).alpha = entry;
                return true;
            }
            if (entry.tensor &&
                ((isModule && rest.starts_with(".lora_")) ||
                 (isInPeftModel && m_keys.contains(fmt::format("{}{}.weight", path, baseLayer))))) {
                m_hasUnknownMethod |= !isModule;
                addUnsupported(moduleAt(path), entry,
                               fmt::format("the method of '{}'", rest.substr(1, rest.find('.', 1) - 1)));
                return true;
            }
        }
        return false;
    }

    std::optional<double> readAlpha(const Part &alpha) const
    {
        if (alpha.tensor && !alpha.tensor->hasData())
            return std::nullopt;
        const Item *item = m_checkpoint.find(alpha.key);
        double number = NAN;
        if (alpha.tensor && alpha.tensor->count() == 1 && isReal(alpha.tensor->dtype()))
            number = readDoubles(*alpha.tensor, 0, 1, m_context)[0];
        else if (!alpha.tensor && item && item->node->value.isNumber())
            number = item->node->value.asNumber();
        if (!std::isfinite(number))
            throw Error(
                fmt::format("the adapter's {} is not one finite number; save the adapter again", alpha.key));
        return number;
    }

    static void checkHalves(AdaptedModule &module)
    {
        if (!module.down.tensor || !module.up.tensor)
            throw Error("the adapter has only one of the two halves; save the adapter again");
        try {
            module.targets[0].rank = rankOfHalves(*module.down.tensor, *module.up.tensor);
        } catch (const Error &error) {
            throw Error(fmt::format("the adapter's halves do not fit, as for a convolution in groups, and it "
                                    "can only be copied: {}",
                                    error.what()));
        }
    }

    void settle(AdaptedModule &module, const Unwrapper &unwrap)
    {
        const std::string plain = unwrap(module.path);
        const ModelName name = modelNameOf(plain);
        module.component = name.component;
        module.name = name.inComponent();
        module.method = module.down.tensor || module.up.tensor ? Method::LowRank
                        : module.rows.tensor                   ? Method::Tokens
                                                               : Method::Other;
        // PEFT wraps a MultiheadAttention, and within it the output's projection.
        const std::string projection = std::string(baseLayer) + ".out_proj";
        if (m_positions.contains(module.path + projection))
            module.targets[0].parameter = "in_proj_weight";
        const std::string attention =
            module.path.ends_with(projection) ? m_configs.of(plain.substr(0, plain.rfind('.'))).name : "";

        const AdapterConfigs::Found found = m_configs.of(plain);
        // A config that merely lies beside a file with its own alphas is another adapter's.
        const bool hasOwnAlpha = !module.alpha.key.empty() && !found.isMetadata && !m_isSavedByPeft;
        const bool isFlattened = name.prefix.ends_with('_');
        const PeftConfig *config = hasOwnAlpha || isFlattened ? nullptr : found.config;
        module.metadata = found.isMetadata && config ? configMetadataName : "";
        m_adapter.keepsTies |= config && config->keepsTies();
        try {
            if (config && !config->obstacle().empty())
                throw Error(config->obstacle());
            if (m_names.size() > 1) {
                // A rule can pick one of them.
                module.unsupported.clear();
                module.obstacle = severalAdapters({m_names.begin(), m_names.end()});
                return;
            }
            if (!module.unsupported.empty())
                throw Error(module.unsupported);
            if (module.method != Method::Tokens)
                checkHalves(module);
            if (config)
                config->settle(module, found.name, attention);
            if (!module.alpha.key.empty())
                settleAlpha(module, config != nullptr);
        } catch (const Error &error) {
            module.obstacle = module.unsupported = error.what();
            return;
        }
        if (!config && module.alpha.key.empty()) {
            module.obstacle = fmt::format("the adapter's {} not stated; {}",
                                          module.method == Method::Tokens ? "tokens are" : "scale is",
                                          isFlattened ? "write a `merge_lora` rule with its alpha"
                                          : module.method == Method::Tokens
                                              ? "put its adapter_config.json beside the file"
                                              : "put its adapter_config.json beside the file, or write a "
                                                "`merge_lora` rule with its alpha");
        }
    }

    void settleAlpha(AdaptedModule &module, bool isConfigured) const
    {
        const std::optional<double> alpha = readAlpha(module.alpha);
        AdaptedModule::Target &target = module.targets[0];
        if (isConfigured && alpha && alpha != target.alpha)
            throw Error(
                fmt::format("the adapter's alpha tensors contradict its {}; remove the one that is wrong",
                            target.alphaSource));
        target.alpha = alpha;
        target.alphaSource = module.alpha.key;
    }

    static AdaptedModule takeBias(AdaptedModule &module)
    {
        AdaptedModule bias = module;
        for (Part *part : bias.parts())
            *part = {};
        bias.others.clear();
        bias.method = Method::Bias;
        bias.bias = std::exchange(module.bias, {});
        bias.targets.resize(1);
        bias.targets[0].parameter = "bias";
        return bias;
    }

    void addSaved(const Part &entry, std::string plain)
    {
        const auto remove = [&](std::string_view segment, bool withName) {
            const std::size_t at = plain.find(segment);
            if (at != std::string::npos)
                plain.erase(at + 1,
                            (withName ? plain.find('.', at + segment.size()) : at + segment.size() - 1) - at);
            return at != std::string::npos;
        };
        const bool isOriginal = remove(".original_module.", false);
        const bool isCopy = remove(".modules_to_save.", !m_names.empty());
        const ModelName name = modelNameOf(plain);
        const AdapterConfigs::Found found = m_configs.of(plain);
        m_adapter.saved.push_back(
            {entry, std::string(name.component), std::string(name.inComponent()),
             isCopy || (!isOriginal && found.config && found.config->savesCopyOf(found.name))});
        if (found.config && m_isSavedByPeft) {
            m_adapter.obstacle = found.config->obstacle();
            m_adapter.keepsTies = found.config->keepsTies();
        }
    }

    const Checkpoint &m_checkpoint;
    AdapterConfigs m_configs;
    const Context &m_context;
    bool m_isSavedByPeft = isSavedAdapter(m_checkpoint);
    Adapter m_adapter;
    std::unordered_set<std::string_view> m_keys;
    std::unordered_map<std::string, std::size_t> m_positions;
    std::set<std::string> m_names;
    bool m_hasUnknownMethod = false;
    /// The tensors that are no module's.
    std::vector<const Part *> m_whole;
};

} // namespace

std::optional<Adapter> readAdapter(const std::vector<Part> &entries, const Checkpoint &checkpoint,
                                   const ModelFolder &folder, const Context &context)
{
    return AdapterReader(entries, checkpoint, folder, context).read();
}

} // namespace tensorgraft
