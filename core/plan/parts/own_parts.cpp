#include "core/plan/parts/own_parts.h"

#include "core/model/model.h"
#include "core/plan/diagnostics.h"

#include <algorithm>

namespace tensorgraft {
namespace {

using Kind = Composite::Kind;

/// Empty when the weight's new name has no place for them.
std::vector<std::string> partKeysAt(const PartedWeight &weight, const std::string &key)
{
    // The parts of a pickled tensor subclass mean nothing outside their object.
    if (key != weight.key && weight.composite->settings.find("pickled"))
        return {};
    std::vector<std::string> keys;
    for (const std::string &part : weight.partKeys) {
        std::optional<std::string> moved = movedAlong(part, weight.key, key);
        if (!moved)
            return {};
        keys.push_back(std::move(*moved));
    }
    // A wrapper's segment may stand in the way of the rename.
    return key != weight.key && keys[0] == weight.partKeys[0] ? std::vector<std::string>() : keys;
}

/// But for the prefix of its source.
bool staysInPlace(const PartedWeight &weight, const Draft &draft)
{
    return weight.key == draft.key || weight.key.ends_with('/' + draft.key);
}

/// A weight that ops change in place is still for the model that it came from, which wants the parts. Empty
/// where they cannot be made.
std::vector<PlainDraft> encodedAgain(const PlainDraft &plain, const std::vector<std::string> &keys)
{
    const PartedWeight &like = *plain.changed[0];
    const Draft &draft = plain.draft;
    if (!staysInPlace(like, draft) || !like.is(Kind::Reparametrised) || !like.composite->encode ||
        std::ranges::count(like.inner, nullptr) != std::ssize(like.inner) ||
        !isFloating(draft.flow.tensor->dtype()) ||
        draft.flow.tensor->shape() != like.composite->value->shape())
        return {};
    std::vector<PlainDraft> parts;
    const std::string expression = draft.flow.description() + " | as " + like.composite->encoding;
    for (const TensorPtr &tensor : like.composite->encode(draft.flow.tensor, nullptr))
        parts.push_back(
            {{keys[parts.size()], draft.origin, draft.rule, {tensor, expression}, draft.sources}});
    return parts;
}

class OwnParts {
public:
    OwnParts(PartDrafter &drafter, std::optional<DType> dtype, Mapping &mapping, Plan &plan)
        : m_drafter(drafter), m_dtype(dtype), m_mapping(mapping), m_plan(plan)
    {
    }

    /// Some weights stay in parts only all together: a model with half its adapters merged loads nowhere,
    /// and metadata that lists keys is wrong once one of them has gone.
    void findBrokenSets(const std::vector<PlainDraft> &drafts, const PlainView &source)
    {
        std::unordered_set<const PartedWeight *> inPlace;
        for (const PlainDraft &plain : drafts) {
            if (plain.whole && plain.whole->key == plain.draft.key)
                inPlace.insert(plain.whole);
            if (plain.whole && !partKeysAt(*plain.whole, plain.draft.key).empty())
                continue;
            for (const std::string &key : source.plainKeys(plain.draft.sources)) {
                const PartedWeight *weight = source.foldedAt(key);
                m_mergesAdapters = m_mergesAdapters || (weight && weight->is(Kind::Adapted));
            }
        }
        m_losesMetadata = std::ranges::any_of(source.weights(), [&](const PartedWeight &weight) {
            return !weight.composite->metadata.empty() && source.isFolded(weight) &&
                   !inPlace.contains(weight.outer ? weight.outer : &weight);
        });
    }

    void add(PlainDraft plain)
    {
        const PartedWeight *like = plain.changed.empty() ? plain.whole : plain.changed[0];
        const std::vector<std::string> keys = like && !isWantedPlain(*like, plain.draft)
                                                  ? partKeysAt(*like, plain.draft.key)
                                                  : std::vector<std::string>();
        std::vector<PlainDraft> parts = keys.empty()  ? std::vector<PlainDraft>()
                                        : plain.whole ? m_drafter.partsOf(plain, keys, m_mapping)
                                                      : m_drafter.partsAfterOps(plain, keys);
        if (parts.empty() && !keys.empty() && !plain.whole)
            parts = encodedAgain(plain, keys);
        if (parts.empty()) {
            written.push_back(std::move(plain));
            return;
        }
        for (PlainDraft &part : parts)
            add(std::move(part));
        addComposite(m_plan, *like, plain.draft.key, keys);
        m_written.insert(like);
        m_inParts[like->composite->encoding].emplace_back(like->key, plain.draft.key);
        if (!plain.whole) {
            Composite reshaped = *m_plan.composites.back();
            reshaped.value = plain.draft.flow.tensor;
            m_plan.composites.back() = std::make_shared<Composite>(std::move(reshaped));
        }
    }

    /// A part that marks a whole module or file belongs to one weight only, and must outlive it while others
    /// there stay.
    void keepMarkers(const PlainView &source)
    {
        const auto layerOf = [](std::string_view key) { return key.substr(0, key.find_last_of("./") + 1); };
        for (const PartedWeight &weight : source.weights()) {
            const auto others = m_inParts.find(weight.composite->encoding);
            if (others == m_inParts.end() || !weight.is(Kind::Quantised) || !source.isFolded(weight) ||
                m_written.contains(&weight))
                continue;
            for (const std::string &key : weight.storedKeys) {
                if (key.starts_with(layerOf(weight.key)))
                    continue;
                const auto other = std::ranges::find_if(
                    others->second, [&](const Move &move) { return move.first.starts_with(layerOf(key)); });
                if (other != others->second.end()) {
                    written.push_back({{movedAlong(key, other->first, other->second).value_or(key),
                                        PlannedTensor::Origin::Copied,
                                        -1,
                                        {source.stored().findTensor(key), key},
                                        {key}}});
                }
            }
        }
    }

    /// The model that a config describes, or that the other weights are stored for, would not find these.
    void reportFoldedInPlace(const PlainView &source)
    {
        const ModelFolder &folder = modelOf(*source.stored().checkpoint()).folder;
        std::vector<std::string> keys;
        for (const PlainDraft &plain : written) {
            const PartedWeight *weight = plain.changed.empty() ? nullptr : plain.changed[0];
            if (weight && weight->is(Kind::Reparametrised) && staysInPlace(*weight, plain.draft) &&
                (m_inParts.contains(weight->composite->encoding) ||
                 folder.componentOf(weight->composite->key)))
                keys.push_back(plain.draft.key);
        }
        summarise(m_plan.diagnostics, Diagnostic::Severity::Problem, "part", keys, "changed weight",
                  "would be written plain, where the model stores parts that cannot be made anew",
                  "; give the model that is to load the output with --target");
    }

    std::vector<PlainDraft> written;

private:
    /// An old and a new key.
    using Move = std::pair<std::string, std::string>;

    bool isWantedPlain(const PartedWeight &weight, const Draft &draft) const
    {
        const TensorPtr &bulk = weight.composite->parts[0].tensor;
        const bool isCast = draft.flow.passedThrough("cast") ||
                            (m_dtype && !(bulk && bulk->dtype() == m_dtype && isFloat8(*m_dtype)));
        return weight.is(Kind::Merged) || (weight.is(Kind::Adapted) && m_mergesAdapters) ||
               (weight.is(Kind::Quantised) && isCast) ||
               (m_losesMetadata && !weight.composite->metadata.empty());
    }

    PartDrafter &m_drafter;
    std::optional<DType> m_dtype;
    Mapping &m_mapping;
    Plan &m_plan;
    std::unordered_set<const PartedWeight *> m_written;
    /// By encoding, the weights that stay in parts.
    std::unordered_map<std::string, std::vector<Move>> m_inParts;
    bool m_mergesAdapters = false;
    bool m_losesMetadata = false;
};

} // namespace

std::vector<PlainDraft> withOwnParts(std::vector<PlainDraft> drafts, const PlainView &source,
                                     PartDrafter &drafter, std::optional<DType> dtype, Mapping &mapping,
                                     Plan &plan)
{
    OwnParts parts(drafter, dtype, mapping, plan);
    parts.findBrokenSets(drafts, source);
    for (PlainDraft &plain : drafts)
        parts.add(std::move(plain));
    parts.keepMarkers(source);
    parts.reportFoldedInPlace(source);
    return std::move(parts.written);
}

void addComposite(Plan &plan, const PartedWeight &weight, std::string key,
                  const std::vector<std::string> &partKeys)
{
    Composite composite = *weight.composite;
    composite.key = std::move(key);
    for (std::size_t i = 0; i < partKeys.size(); ++i)
        composite.parts[i].key = partKeys[i];
    plan.composites.push_back(std::make_shared<Composite>(std::move(composite)));
}

} // namespace tensorgraft
