#include "core/model/adapters/merging.h"

#include "core/checkpoint/buffers.h"
#include "core/model/adapters/adapter_keys.h"
#include "core/model/adapters/base_finder.h"
#include "core/model/adapters/tied_head.h"
#include "core/ops/rounded.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <set>

namespace tensorgraft {
namespace {

using Part = Composite::Part;

/// All that the adapters do to one weight.
struct Edits {
    /// A saved tensor, and the adapter that has it.
    struct Replacement {
        TensorPtr tensor;
        const Adapter *adapter = nullptr;
    };

    /// Of the stored weight, which tied keys share; and of this module alone.
    Replacement shared, own;
    std::vector<ModuleChange> changes;
    std::vector<Part> parts;
    /// The keys of halves that it takes a share of, and that are parts of another weight.
    Value::List borrowed;
    std::string obstacle;

    void replace(Replacement &which, const Replacement &by)
    {
        if (by.tensor && which.tensor && which.adapter != by.adapter)
            obstacle = "two adapters each replace it; merge them in two runs, and the later one counts";
        which = which.tensor ? which : by;
    }
};

/// A vocabulary may have grown, and a classifier may have other labels.
TensorPtr replacing(const TensorPtr &base, const TensorPtr &saved)
{
    const Shape &shape = saved->shape();
    if (shape.size() != base->rank() ||
        (!shape.empty() && !std::equal(shape.begin() + 1, shape.end(), base->shape().begin() + 1))) {
        throw Error(fmt::format(
            "the adapter replaces it with {}, but the base's is {}; use the base that it was trained on",
            formatShape(shape), formatShape(base->shape())));
    }
    return isFloating(base->dtype()) && !isFloat8(base->dtype()) ? rounded(saved, base->dtype()) : saved;
}

std::string headIn(const std::vector<Adapter> &adapters)
{
    // Names such as `output.weight` also recur in every layer.
    const auto isHead = [](const std::string &name) {
        return namesTiedHead(name) && name.find_first_of("0123456789") == std::string::npos;
    };
    for (const Adapter &adapter : adapters) {
        for (const AdaptedModule &module : adapter.modules) {
            if (module.component.empty() && isHead(module.name + ".weight"))
                return module.name + ".weight";
        }
        for (const SavedTensor &saved : adapter.saved) {
            if (saved.component.empty() && isHead(saved.name))
                return saved.name;
        }
    }
    return {};
}

class Merger {
public:
    Merger(const std::vector<Part> &base, const std::string &prefix, const ModelFolder &folder,
           const std::vector<Adapter> &adapters)
        : m_prefix(prefix), m_folder(folder), m_adapterHead(headIn(adapters))
    {
        for (const Part &entry : base)
            m_weights[entry.key] = entry.tensor;
        std::vector<std::string> heads;
        for (const Part &entry : base) {
            if (!m_adapterHead.empty() && endsWithSegments(entry.key, m_adapterHead))
                heads.push_back(entry.key);
        }
        m_tie = findTiedHead(m_weights, prefix, folder, heads.empty() ? m_adapterHead : "");
        m_head = heads.size() == 1 ? heads[0] : heads.empty() && m_tie ? m_tie->head : "";
        m_isHeadLeftOut = m_tie && !m_tie->head.empty() &&
                          m_weights.try_emplace(m_tie->head, m_weights.at(m_tie->embedding)).second;
    }

    void add(const Adapter &adapter)
    {
        const BaseFinder finder(m_weights, m_prefix, m_folder, adapter);
        const auto find = [&](const std::string &component, const std::string &name) {
            const std::string key = finder.find(component, name);
            return key.empty() && component.empty() && name == m_adapterHead ? m_head : key;
        };
        std::set<std::string> changedKeys;
        std::vector<AdaptedModule> modules;
        for (const AdaptedModule &module : adapter.modules) {
            const std::vector<FusedShare> shares = finder.sharesInBase(module, m_weights);
            std::ranges::transform(shares, std::back_inserter(modules), &FusedShare::module);
            if (shares.empty())
                modules.push_back(module);
        }
        std::string previousUp;
        for (PlacedModule &placement :
             placeModules(modules, m_weights, [&](const AdaptedModule &module, const std::string &parameter) {
                 return find(module.component, module.name + '.' + parameter);
             })) {
            const AdaptedModule &module = placement.change.module;
            if (placement.key.empty()) {
                addStray(module.storedParts(), module.encoding(),
                         module.unsupported.empty() ? adapter.obstacle : module.unsupported,
                         "the base has no weight of that name, or several; use the base that the adapter was "
                         "trained on, or write a `merge_lora` rule");
                continue;
            }
            m_merging.hasBase = true;
            // The tensors of a fused module are parts of its first share alone.
            const bool isFurtherShare = !module.up.key.empty() && module.up.key == previousUp;
            previousUp = module.up.key;
            Edits &edits =
                editsOf(placement.key, adapter, isFurtherShare ? std::vector<Part>() : module.storedParts());
            if (isFurtherShare)
                edits.borrowed.emplace_back(module.up.key);
            if (!changedKeys.insert(placement.key).second)
                edits.obstacle = "two of the adapter's modules have its name; use the whole model that it "
                                 "was trained on as the base";
            edits.changes.push_back(std::move(placement.change));
        }
        for (const SavedTensor &saved : adapter.saved) {
            const std::string key = find(saved.component, saved.name);
            if (key.empty()) {
                addStray({saved.part}, "saved module", adapter.obstacle,
                         "the base has no tensor of that name; save the base with the head that the adapter "
                         "was trained with, or give the tensor a place with a rule");
                continue;
            }
            Edits &edits = editsOf(key, adapter, {saved.part});
            edits.replace(saved.isOfCopy ? edits.own : edits.shared, {saved.part.tensor, &adapter});
        }
        m_keepsTies = m_keepsTies && adapter.keepsTies;
    }

    Merging finish(const Context &context) &&
    {
        if (m_tie && (m_edits.contains(m_tie->embedding) || m_edits.contains(m_tie->head)))
            settleTie(*m_tie);
        for (const auto &[key, edits] : m_edits) {
            context.throwIfStopped();
            m_merging.composites.push_back(merged(key, edits));
        }
        if (m_isTieKept && !m_isHeadLeftOut && !m_tie->head.empty()) {
            Composite head = *std::ranges::find(m_merging.composites, m_tie->embedding, &Composite::key);
            head.key = m_tie->head;
            head.settings = Value::Map();
            head.parts = {{head.key, m_weights.at(head.key)}};
            m_merging.composites.push_back(std::move(head));
        }
        return std::move(m_merging);
    }

private:
    Edits &editsOf(const std::string &key, const Adapter &adapter, const std::vector<Part> &parts)
    {
        Edits &edits = m_edits[key];
        edits.parts.insert(edits.parts.end(), parts.begin(), parts.end());
        if (!adapter.obstacle.empty())
            edits.obstacle = adapter.obstacle;
        return edits;
    }

    void addStray(const std::vector<Part> &parts, std::string encoding, const std::string &obstacle,
                  const std::string &otherwise)
    {
        m_merging.composites.push_back({.kind = Composite::Kind::Merged,
                                        .key = parts[0].key,
                                        .encoding = std::move(encoding),
                                        .parts = parts,
                                        .obstacle = obstacle.empty() ? otherwise : obstacle});
    }

    /// The result is what PEFT's forward pass computes, which its own merging gets wrong for a tied head.
    void settleTie(const TiedHead &tie)
    {
        Edits &embedding = m_edits[tie.embedding];
        Edits &head = m_edits[tie.head];
        embedding.replace(embedding.shared, head.shared);
        head.shared = embedding.shared;
        // Trained tokens are shared too, unless the head has others.
        const auto isTokens = [](const ModuleChange &change) {
            return change.module.method == AdaptedModule::Method::Tokens;
        };
        const auto tokensIn = [&](const Edits &edits) {
            std::vector<std::int64_t> tokens;
            for (const ModuleChange &change : edits.changes)
                tokens.insert(tokens.end(), change.module.tokens.begin(), change.module.tokens.end());
            return tokens;
        };
        if (!head.own.tensor && std::ranges::none_of(head.changes, isTokens)) {
            std::ranges::copy_if(embedding.changes, std::inserter(head.changes, head.changes.begin()),
                                 isTokens);
        }
        const auto isOnlyShared = [&](const Edits &edits) {
            return !edits.own.tensor && std::ranges::all_of(edits.changes, isTokens);
        };
        const auto isDora = [](const ModuleChange &change) {
            return change.module.magnitude.tensor != nullptr;
        };
        const bool isTrainedTied = m_keepsTies && std::ranges::none_of(embedding.changes, isDora) &&
                                   !isOnlyShared(embedding) &&
                                   embedding.changes.size() == head.changes.size();
        m_isTieKept = isTrainedTied || (isOnlyShared(embedding) && isOnlyShared(head) &&
                                        tokensIn(embedding) == tokensIn(head));
        if (m_isTieKept || !tie.canUntie) {
            if (!m_isTieKept)
                embedding.obstacle =
                    "the adapter changes the embedding and the head that is tied to it in different ways, "
                    "and this model cannot simply untie them; merge it with PEFT";
            embedding.parts.insert(embedding.parts.end(), head.parts.begin(), head.parts.end());
            embedding.obstacle = embedding.obstacle.empty() ? head.obstacle : embedding.obstacle;
            m_edits.erase(tie.head);
            return;
        }
        if (m_isHeadLeftOut)
            m_merging.untied.push_back({tie.head, m_weights.at(tie.head)});
        for (const std::string &key : {tie.embedding, tie.head}) {
            if (const Edits &edits = m_edits.at(key);
                edits.parts.empty() && edits.changes.empty() && !edits.shared.tensor)
                m_edits.erase(key);
        }
    }

    Composite merged(const std::string &key, const Edits &edits) const
    {
        const TensorPtr &base = m_weights.at(key);
        const bool isChanged = !edits.changes.empty();
        Composite composite{.kind = Composite::Kind::Merged,
                            .key = key,
                            .encoding = isChanged ? edits.changes[0].module.encoding() : "saved module",
                            .settings = isChanged ? edits.changes[0].settings() : Value(Value::Map()),
                            .parts = {{key, base}},
                            .obstacle = edits.obstacle};
        composite.parts.insert(composite.parts.end(), edits.parts.begin(), edits.parts.end());
        if (!edits.borrowed.empty())
            composite.settings.set("borrowed", edits.borrowed);
        if (!base && composite.obstacle.empty())
            composite.obstacle = "the adapter's base cannot be decoded; use a base with plain weights";
        if (!composite.obstacle.empty())
            return composite;
        try {
            const TensorPtr &saved = edits.own.tensor ? edits.own.tensor : edits.shared.tensor;
            composite.value = changed(saved ? replacing(base, saved) : base, edits.changes);
        } catch (const Error &error) {
            composite.obstacle = error.what();
        }
        return composite;
    }

    const std::string &m_prefix;
    const ModelFolder &m_folder;
    /// The output layer, as the adapters and as the base call it. It may lie in another module there.
    std::string m_adapterHead;
    std::string m_head;
    BaseWeights m_weights;
    std::optional<TiedHead> m_tie;
    bool m_isHeadLeftOut = false;
    bool m_keepsTies = true;
    bool m_isTieKept = false;
    std::map<std::string, Edits> m_edits;
    Merging m_merging;
};

} // namespace

Merging mergeAdapters(const std::vector<Part> &base, const std::string &prefix, const ModelFolder &folder,
                      const std::vector<Adapter> &adapters, const Context &context)
{
    Merger merger(base, prefix, folder, adapters);
    for (const Adapter &adapter : adapters) {
        context.throwIfStopped();
        merger.add(adapter);
    }
    return std::move(merger).finish(context);
}

} // namespace tensorgraft
