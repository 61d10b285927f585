#include "core/model/adapters/extraction.h"

#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/checkpoint/buffers.h"
#include "core/model/adapters/adapter_keys.h"
#include "core/model/adapters/layer_kinds.h"
#include "core/model/adapters/peft_fields.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

class Extractor {
public:
    Extractor(const LoadedNetwork &base, const LoadedNetwork &tuned)
        : m_base(base), m_tuned(tuned), m_pairs(pairNames(base, tuned)), m_kinds(tuned.weights, tuned.config),
          m_hasOtherHead(architectureOf(base.config) != architectureOf(tuned.config))
    {
    }

    Extraction run(std::int64_t rank, const Context &context) &&
    {
        const std::vector<std::string> &names = m_tuned.names;
        std::vector<char> isChanged(names.size());
        parallelFor(names.size(), [&](std::size_t at, std::size_t /*worker*/) {
            const TensorPtr before = baseOf(names[at]);
            isChanged[at] = !before || hasChanged(before, *m_tuned.weights.at(names[at]), context) ? 1 : 0;
        });
        for (std::size_t at = 0; at < names.size(); ++at) {
            if (isChanged[at] != 0)
                addChanged(names[at]);
        }
        addLost();
        if (m_made.layers.empty())
            addIdleLayer();
        placeWhole();
        if (!m_made.layers.empty())
            configure(rank);
        report();
        return std::move(m_made);
    }

private:
    TensorPtr baseOf(const std::string &name) const
    {
        const auto found = m_pairs.find(name);
        return found == m_pairs.end() ? nullptr : m_base.weights.at(found->second);
    }

    void addLayer(const std::string &name)
    {
        m_made.layers.push_back({ownerOf(name), m_base.keys.at(m_pairs.at(name)), m_tuned.keys.at(name),
                                 m_kinds.isTransposed(name)});
        m_adapted.insert(ownerOf(name));
    }

    void addChanged(const std::string &name)
    {
        const TensorPtr before = baseOf(name);
        const Shape &shape = m_tuned.weights.at(name)->shape();
        const bool isOutside = !isInNumberedLayer(ownerOf(name));
        if (!m_tuned.naming.isSure(name)) {
            m_obstacles["may be renamed or fused as transformers loads this kind of model, and PEFT would "
                        "not find them"]
                .push_back(name);
        } else if (!before) {
            if (isOutside && (m_hasOtherHead || (m_base.tie && namesTiedHead(name))))
                m_whole[name] = name;
            else if (!m_tuned.hasTwin(name))
                m_obstacles["the base lacks"].push_back(name);
        } else if (before->shape() == shape) {
            if (m_kinds.takesLora(name))
                addLayer(name);
            else
                m_whole[name] = name;
        } else if (isOutside && !shape.empty() && shape.size() == before->rank() &&
                   std::equal(shape.begin() + 1, shape.end(), before->shape().begin() + 1)) {
            m_whole[name] = name;
            m_resized.push_back(fmt::format("{} to {} rows", name, shape[0]));
        } else {
            m_obstacles["have another shape in the base"].push_back(name);
        }
    }

    /// What only the base has.
    void addLost()
    {
        std::set<std::string_view> paired;
        for (const auto &pair : m_pairs)
            paired.insert(pair.second);
        for (const std::string &name : m_base.names) {
            if (paired.contains(name) || (m_hasOtherHead && !isInNumberedLayer(ownerOf(name))))
                continue;
            if (m_tuned.tie && !m_base.tie && namesTiedHead(name))
                m_whole[name] = m_tuned.tie->embedding;
            else if (!m_base.hasTwin(name) && !(m_tuned.tie && namesTiedHead(name)))
                m_obstacles["only the base has"].push_back(name);
        }
    }

    /// PEFT loads no adapter without one. Its halves come out as zeros.
    void addIdleLayer()
    {
        const auto layer = std::ranges::find_if(m_tuned.names, [&](const std::string &name) {
            return m_pairs.contains(name) && !m_whole.contains(name) && m_kinds.takesLora(name) &&
                   m_tuned.naming.isSure(name) && baseOf(name)->shape() == m_tuned.weights.at(name)->shape();
        });
        if (!m_whole.empty() && layer != m_tuned.names.end())
            addLayer(*layer);
    }

    /// A copy leaves the base as it is, but what is tied to the module does not follow it.
    bool isCopied(const std::string &name) const
    {
        const std::string module = ownerOf(name);
        if (m_adapted.contains(module) || !m_kinds.canBeCopied(module))
            return false;
        const auto weight = m_tuned.weights.find(module + ".weight");
        if (weight == m_tuned.weights.end() || weight->second->rank() != 2 ||
            !m_pairs.contains(weight->first))
            return true;
        const Value *isTied = m_tuned.config.find("tie_word_embeddings");
        const Value *isShared = m_tuned.config.find("is_encoder_decoder");
        const bool isUntied = isTied && *isTied == Value(false) && !(isShared && *isShared == Value(true));
        const bool isOwnHead =
            isListed(adapterData("layers").at("heads"), module) && !namesTiedHead(weight->first);
        return isUntied || isOwnHead || (m_base.tie && !m_tuned.tie && !m_hasOtherHead);
    }

    /// PEFT loads a tensor that is of no copy into the base itself, as it does biases and resized embeddings.
    void placeWhole()
    {
        for (const auto &entry : m_whole) {
            const std::string module = ownerOf(entry.first);
            const bool isBiasAlone = entry.first.ends_with(".bias") && !m_whole.contains(module + ".weight");
            m_hasBiases |= isBiasAlone;
            if (!isBiasAlone && isCopied(entry.first))
                m_copies.insert(module);
        }
        for (const std::string &module : m_copies) {
            for (const std::string &name : {module + ".weight", module + ".bias"}) {
                if (m_tuned.weights.contains(name))
                    m_whole.try_emplace(name, name);
            }
        }
        std::map<std::string, std::vector<std::string>> bySource;
        for (const auto &[name, source] : m_whole) {
            const std::string module = ownerOf(name);
            bySource[source].push_back(m_adapted.contains(module)
                                           ? module + std::string(baseLayer) + name.substr(module.size())
                                           : name);
        }
        for (auto &[source, names] : bySource)
            m_made.whole.push_back({m_tuned.keys.at(source), std::move(names)});
    }

    void configure(std::int64_t rank)
    {
        std::vector<ConfiguredModule> modules;
        modules.reserve(m_made.layers.size());
        for (const Extraction::Layer &layer : m_made.layers)
            modules.push_back({layer.module, rank, static_cast<double>(rank)});
        std::vector<std::string> all;
        std::ranges::transform(m_tuned.names, std::back_inserter(all), ownerOf);
        Value &config = m_made.config = peftFieldsFor(modules, all);
        config.set("fan_in_fan_out", std::ranges::any_of(m_made.layers, &Extraction::Layer::isTransposed));
        config.set("bias", m_hasBiases ? "all" : "none");
        config.set("modules_to_save",
                   m_copies.empty() ? Value() : Value(Value::List(m_copies.begin(), m_copies.end())));
        // For other tasks PEFT would ask for a copy of the head, changed or not.
        const std::string architecture = architectureOf(m_tuned.config);
        const auto isEnding = [&](const Value &ending) { return architecture.ends_with(ending.asText()); };
        config.set("task_type",
                   std::ranges::any_of(adapterData("usual_head").at("architectures").asList(), isEnding)
                       ? Value("CAUSAL_LM")
                       : Value());
        config.set("inference_mode", true);
    }

    void report()
    {
        Diagnostics &told = m_made.diagnostics;
        for (const auto &[cause, names] : m_obstacles) {
            told.push_back({.kind = "adapter",
                            .message = fmt::format("an adapter cannot hold tensors that {}: {}", cause,
                                                   listSome(names))});
        }
        if (const std::vector<std::string> fields = changedFields(m_base.config, m_tuned.config);
            !fields.empty()) {
            told.push_back(
                {.kind = "config",
                 .message = fmt::format("the configs of {} and {} differ in {}, which an adapter "
                                        "cannot hold; use a base that has the tuned model's values",
                                        m_base.path, m_tuned.path, listSome(fields, 8))});
        }
        if (!m_resized.empty()) {
            told.push_back({Diagnostic::Severity::Note, "adapter",
                            "before PEFT loads the adapter, resize the base's " + listSome(m_resized)});
        }
    }

    const LoadedNetwork &m_base;
    const LoadedNetwork &m_tuned;
    std::unordered_map<std::string, std::string> m_pairs;
    LayerKinds m_kinds;
    bool m_hasOtherHead;

    std::set<std::string> m_adapted;
    /// By name in the adapter, the name of the tuned model's tensor.
    std::map<std::string, std::string> m_whole;
    std::set<std::string> m_copies;
    bool m_hasBiases = false;
    std::vector<std::string> m_resized;
    std::map<std::string, std::vector<std::string>> m_obstacles;
    Extraction m_made;
};

} // namespace

Extraction planExtraction(const LoadedNetwork &base, const LoadedNetwork &tuned, std::int64_t rank,
                          const Context &context)
{
    return Extractor(base, tuned).run(rank, context);
}

} // namespace tensorgraft
