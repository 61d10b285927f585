#include "core/plan/parts/own_parts.h"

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
    return keys;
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
        if (parts.empty()) {
            written.push_back(std::move(plain));
            return;
        }
        for (PlainDraft &part : parts)
            add(std::move(part));
        addComposite(m_plan, *like, plain.draft.key, keys);
        m_written.insert(like);
        m_inParts.try_emplace(like->composite->encoding, like->key, plain.draft.key);
        if (!plain.whole) {
            Composite reshaped = *m_plan.composites.back();
            reshaped.value = plain.draft.flow.tensor;
            m_plan.composites.back() = std::make_shared<Composite>(std::move(reshaped));
        }
    }

    /// A part that marks the whole file belongs to one weight only, and must outlive it while others stay.
    void keepMarkers(const PlainView &source)
    {
        for (const PartedWeight &weight : source.weights()) {
            const auto other = m_inParts.find(weight.composite->encoding);
            if (other == m_inParts.end() || !source.isFolded(weight) || m_written.contains(&weight))
                continue;
            const std::string_view layer(weight.key.data(), weight.key.find_last_of("./") + 1);
            for (const std::string &key : weight.storedKeys) {
                if (weight.is(Kind::Quantised) && !key.starts_with(layer)) {
                    written.push_back(
                        {{movedAlong(key, other->second.first, other->second.second).value_or(key),
                          PlannedTensor::Origin::Copied,
                          -1,
                          {source.stored().findTensor(key), key},
                          {key}}});
                }
            }
        }
    }

    std::vector<PlainDraft> written;

private:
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
    /// By encoding, the old and the new key of one weight that stays in parts.
    std::unordered_map<std::string, std::pair<std::string, std::string>> m_inParts;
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
