#include "core/plan/parts/target_parts.h"

#include "core/base/text.h"
#include "core/plan/diagnostics.h"
#include "core/plan/parts/own_parts.h"
#include "core/plan/parts/part_meaning.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tensorgraft {
namespace {

using Kind = Composite::Kind;
using Origin = PlannedTensor::Origin;

/// A target of shapes may not say what its parts mean, and is then taken at its names.
bool hasSameParts(const PartedWeight &from, const PartedWeight &to)
{
    if (!areRotatedAlike(from, to))
        return false;
    // Scales that are powers of two suit a target that takes any.
    if (to.isDecodable && from.composite->settings.find("scale_fmt") &&
        !to.composite->settings.find("scale_fmt")) {
        Composite loosened = *from.composite;
        Value::Map settings = loosened.settings.asMap();
        std::erase_if(settings, [](const Field &field) { return field.name == "scale_fmt"; });
        loosened.settings = std::move(settings);
        return areStoredAlike(loosened, *to.composite);
    }
    if (to.isDecodable)
        return areStoredAlike(*from.composite, *to.composite);
    return std::ranges::equal(from.partKeys, to.partKeys, [&](const std::string &a, const std::string &b) {
        return movedAlong(a, from.key, to.key) == b;
    });
}

class TargetParts {
public:
    TargetParts(std::vector<PlainDraft> drafts, const PlainView &target, PartDrafter &drafter,
                const RuleFits &fits, Mapping &mapping, Plan &plan)
        : m_target(target), m_drafter(drafter), m_fits(fits), m_mapping(mapping), m_plan(plan)
    {
        const std::size_t stored = target.stored().items().size();
        m_drafts.reserve(drafts.size() + stored);
        m_byKey.reserve(stored);
        for (PlainDraft &plain : drafts) {
            m_byKey.try_emplace(plain.draft.key, m_drafts.size());
            m_drafts.emplace_back(std::move(plain));
        }
    }

    std::vector<PlainDraft> run()
    {
        // Outer ones first, since their parts are the plain weights of inner ones.
        const std::vector<PartedWeight> &weights = m_target.weights();
        std::for_each(weights.rbegin(), weights.rend(), [this](const PartedWeight &weight) { fill(weight); });
        fillTies();
        for (const PartedWeight &weight : weights)
            fillFromTie(weight);
        for (const PartedWeight &weight : weights)
            addComposite(m_plan, weight, weight.key, weight.partKeys);
        summarise(m_plan.diagnostics, Diagnostic::Severity::Problem, "part", m_mixed, "weight",
                  "would have some parts from the source and others from the target",
                  "; send the whole weight to that key, or fill every part");
        summarise(m_plan.diagnostics, Diagnostic::Severity::Problem, "encoding", m_rotated, "weight",
                  "would pass between a model that rotates its activations and one that does not",
                  "; use a target that is quantised as the source is");
        std::vector<PlainDraft> drafts;
        drafts.reserve(m_byKey.size());
        for (std::optional<PlainDraft> &plain : m_drafts) {
            if (plain)
                drafts.push_back(std::move(*plain));
        }
        return drafts;
    }

private:
    const Draft *find(const std::string &key) const
    {
        const auto found = m_byKey.find(key);
        return found == m_byKey.end() ? nullptr : &m_drafts[found->second]->draft;
    }

    PlainDraft take(const std::string &key)
    {
        return *std::exchange(m_drafts[m_byKey.extract(key).mapped()], std::nullopt);
    }

    /// In place of what `keep` or `init` put there.
    void put(PlainDraft plain)
    {
        if (find(plain.draft.key))
            take(plain.draft.key);
        m_byKey[plain.draft.key] = m_drafts.size();
        m_drafts.emplace_back(std::move(plain));
    }

    bool isFromSource(const std::string &key) const
    {
        const Draft *draft = find(key);
        return draft && !draft->sources.empty();
    }

    bool isFilledPartByPart(const PartedWeight &weight) const
    {
        const auto isOwnPartFilled = [&](const std::string &key) {
            return key != weight.key && isFromSource(key);
        };
        return std::ranges::any_of(weight.storedKeys, isOwnPartFilled) ||
               std::ranges::any_of(weight.partKeys, isOwnPartFilled);
    }

    void keep(const PartedWeight &weight, std::size_t part, int rule)
    {
        const std::string &key = weight.partKeys[part];
        if (const TensorPtr &tensor = weight.composite->parts[part].tensor; tensor && !find(key))
            put({{key, Origin::Kept, rule, {tensor, key}}});
    }

    void fill(const PartedWeight &weight)
    {
        const Draft *draft = m_target.isFolded(weight) ? find(weight.key) : nullptr;
        const bool isPartByPart = isFilledPartByPart(weight);
        // By the rule that took the whole weight, or an earlier one.
        const auto isFilled = [&](const std::string &key) {
            return find(key) && find(key)->rule <= draft->rule;
        };
        if (draft && draft->origin == Origin::Kept) {
            const int rule = take(weight.key).draft.rule;
            for (std::size_t i = 0; i < weight.partKeys.size(); ++i) {
                if (!isPartByPart || weight.partKeys[i] == weight.key)
                    keep(weight, i, rule);
            }
        } else if (draft && !weight.hasPart(weight.key) &&
                   (isPartByPart
                        ? draft->origin != Origin::Rule
                        : draft->sources.empty() && std::ranges::all_of(weight.storedKeys, isFilled))) {
            take(weight.key);
        } else if (draft && !isPartByPart) {
            fillWhole(weight, take(weight.key));
            if ((weight.is(Kind::Quantised) || weight.is(Kind::Reparametrised)) && isMixed(weight.partKeys))
                m_mixed.push_back(weight.key);
            return;
        }
        if ((weight.is(Kind::Quantised) || weight.is(Kind::Reparametrised) || weight.is(Kind::Update)) &&
            isMixed(weight.storedKeys))
            m_mixed.push_back(weight.key);
        if (isPartByPart && weight.is(Kind::Quantised))
            guardParts(weight);
    }

    void guardParts(const PartedWeight &weight)
    {
        std::vector<Draft *> parts;
        for (const std::string &key : weight.partKeys) {
            if (!isFromSource(key) || !find(key)->flow.tensor)
                return;
            parts.push_back(&m_drafts[m_byKey.at(key)]->draft);
        }
        const PlainView &source = m_drafter.source();
        const PartedWeight *origin = source.index().holderOf(source.stored().find(parts[0]->sources[0]));
        if (origin && !areRotatedAlike(*origin, weight))
            m_rotated.push_back(weight.key);
        else if (weight.isDecodable)
            guardMeaning(weight, parts, source);
    }

    bool isMixed(const std::vector<std::string> &keys) const
    {
        return std::ranges::any_of(keys, [&](const std::string &key) { return isFromSource(key); }) &&
               std::ranges::any_of(keys,
                                   [&](const std::string &key) { return find(key) && !isFromSource(key); });
    }

    /// The rules saw no tie between a part that has been made here and another key.
    void fillTies()
    {
        const Rooted &stored = m_target.stored();
        if (!hasTies(stored))
            return;
        std::unordered_map<const Tensor *, std::string> filled;
        for (const PartedWeight &weight : m_target.weights()) {
            for (const std::string &key : weight.storedKeys) {
                if (isFromSource(key))
                    filled.try_emplace(stored.findTensor(key).get(), key);
            }
        }
        for (const Item *item : stored.items()) {
            const auto twin = item->isTensor() ? filled.find(item->tensor().get()) : filled.end();
            if (twin == filled.end() || isFromSource(std::string(stored.keyOf(*item))))
                continue;
            Draft draft = *find(twin->second);
            draft.key = stored.keyOf(*item);
            draft.origin = Origin::Tied;
            m_plan.diagnostics.push_back(
                {Diagnostic::Severity::Note, "tied",
                 fmt::format("{}: filled from {}, to which the target ties it", draft.key, twin->second),
                 draft.key});
            put({std::move(draft)});
        }
    }

    /// A base that only a tie fills is the whole weight.
    void fillFromTie(const PartedWeight &weight)
    {
        const auto isFilled = [&](const std::string &key) { return isFromSource(key); };
        if (!weight.is(Kind::Adapted) || weight.partKeys.size() < 2)
            return;
        const auto part = std::ranges::find_if(weight.partKeys, isFilled);
        if (part != weight.partKeys.end() && find(*part)->origin == Origin::Tied &&
            std::ranges::count_if(weight.partKeys, isFilled) == 1)
            encode(weight, take(*part));
    }

    /// Whether a `keep` or an `init` is meant for this part, and not for the weight or all the rest.
    bool isSpokenFor(const PartedWeight &weight, const std::string &key) const
    {
        const Draft *draft = find(key);
        return draft && draft->sources.empty() && draft->rule >= 0 && !m_fits(draft->rule, weight.key);
    }

    void fillWhole(const PartedWeight &weight, const PlainDraft &plain)
    {
        const bool isCopy = plain.whole && hasSameParts(*plain.whole, weight);
        std::vector<PlainDraft> parts;
        if (isCopy)
            parts = m_drafter.partsOf(plain, weight.partKeys, m_mapping);
        else if (!plain.changed.empty() &&
                 plain.changed[0]->composite->encoding == weight.composite->encoding &&
                 plain.changed[0]->composite->settings == weight.composite->settings)
            parts = m_drafter.partsAfterOps(plain, weight.partKeys);
        for (PlainDraft &part : parts)
            put(std::move(part));
        if (parts.empty())
            encode(weight, plain);
    }

    void encode(const PartedWeight &weight, const PlainDraft &plain)
    {
        const Composite &composite = *weight.composite;
        const Draft &draft = plain.draft;
        Tensors tensors(weight.partKeys.size());
        bool isMade = false;
        const bool bringsOwnParts =
            plain.whole && plain.whole->is(composite.kind) && plain.whole->partKeys.size() > 1;
        try {
            if (draft.flow.tensor) {
                checkEncodable(weight, plain);
                tensors = composite.encode(draft.flow.tensor, plain.whole ? plain.whole->composite : nullptr);
                isMade = true;
            }
        } catch (const Error &error) {
            const TensorPtr &bulk = composite.parts[0].tensor;
            m_plan.diagnostics.push_back(
                {Diagnostic::Severity::Problem,
                 bulk && isFloat8(bulk->dtype()) ? "scaled_float8" : "encoding",
                 fmt::format("{}: the target stores it as {}, in {}, and {}", weight.key, composite.encoding,
                             listSome(weight.storedKeys), error.what()),
                 weight.storedKeys.empty() ? weight.key : weight.storedKeys[0]});
        }
        for (std::size_t i = 0; i < tensors.size(); ++i) {
            const std::string &key = weight.partKeys[i];
            if (isMade && i > 0 && !bringsOwnParts && isSpokenFor(weight, key))
                continue;
            // After a failure too, so that it is not reported again as parts that nothing fills.
            if (tensors[i] || (!isMade && composite.parts[i].tensor)) {
                put({{key,
                      draft.origin,
                      draft.rule,
                      {tensors[i], fmt::format("{} | as {}", draft.flow.description(), composite.encoding)},
                      draft.sources}});
            } else {
                keep(weight, i, -1);
            }
        }
    }

    static void checkEncodable(const PartedWeight &weight, const PlainDraft &plain)
    {
        const Composite &composite = *weight.composite;
        const bool isUpdate = plain.whole && plain.whole->is(Kind::Update);
        if (isUpdate != weight.is(Kind::Update))
            throw Error("an adapter's change and a whole weight cannot stand for each other");
        // An adapter can be made to change nothing, whatever its scale.
        const TensorPtr &like =
            composite.value || !weight.is(Kind::Adapted) ? composite.value : composite.parts[0].tensor;
        if (!like)
            throw Error(composite.obstacle);
        if (!composite.encode) {
            throw Error(fmt::format(
                "Tensorgraft cannot make that from {}; use a target with plain weights{}",
                plain.whole ? fmt::format("{} with other settings or parts", plain.whole->composite->encoding)
                            : "a plain weight",
                composite.encoding == "scaled float8" ? ", or --quantize fp8 for float8 in blocks" : ""));
        }
        if (const Shape &shape = plain.draft.flow.tensor->shape(); shape != like->shape())
            throw Error(fmt::format("needs {}, but {} gives {}", formatShape(like->shape()),
                                    plain.draft.flow.description(), formatShape(shape)));
    }

    const PlainView &m_target;
    PartDrafter &m_drafter;
    const RuleFits &m_fits;
    Mapping &m_mapping;
    Plan &m_plan;
    std::vector<std::optional<PlainDraft>> m_drafts;
    std::unordered_map<std::string, std::size_t> m_byKey;
    std::vector<std::string> m_mixed;
    std::vector<std::string> m_rotated;
};

} // namespace

std::vector<PlainDraft> withTargetParts(std::vector<PlainDraft> drafts, const PlainView &target,
                                        PartDrafter &drafter, const RuleFits &fits, Mapping &mapping,
                                        Plan &plan)
{
    return TargetParts(std::move(drafts), target, drafter, fits, mapping, plan).run();
}

} // namespace tensorgraft
