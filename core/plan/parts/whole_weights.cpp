#include "core/plan/parts/whole_weights.h"

#include "core/plan/diagnostics.h"
#include "core/plan/parts/named_parts.h"
#include "core/plan/parts/own_parts.h"
#include "core/plan/parts/part_checks.h"
#include "core/plan/parts/target_parts.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tensorgraft {
namespace {

using Kind = Composite::Kind;
using Severity = Diagnostic::Severity;

std::string_view verbFor(const PartedWeight &weight)
{
    return weight.is(Kind::Quantised) ? "decoded" : weight.is(Kind::Reparametrised) ? "folded" : "merged";
}

/// Says which weights are written plain. An adapter without its base cannot be.
void reportPlain(std::vector<PlainDraft> &drafts, const PlainView &source, Diagnostics &diagnostics)
{
    std::map<std::string, std::vector<std::string>> byWay;
    std::vector<std::string> updates;
    std::unordered_set<const PartedWeight *> seen;
    for (PlainDraft &plain : drafts) {
        for (const PartedWeight *weight : plain.whole ? std::vector{plain.whole} : plain.folded) {
            // A bias that a wrapper merely renames is not worth a word.
            if (weight->partKeys.size() < 2 || !seen.insert(weight).second)
                continue;
            const std::string way = fmt::format("{} from {}", verbFor(*weight), weight->composite->encoding);
            (weight->is(Kind::Update) ? updates : byWay[way]).push_back(weight->key);
        }
        if (plain.whole && !plain.draft.flow.madeBy && plain.whole->partKeys.size() > 1)
            plain.draft.flow.key +=
                fmt::format(" | {}: {}", verbFor(*plain.whole), plain.whole->composite->encoding);
    }
    for (const auto &[way, keys] : byWay)
        summarise(diagnostics, Severity::Note, "decoded", keys, "weight", way);
    summarise(
        diagnostics, Severity::Problem, "encoding", updates, "adapter",
        fmt::format("of {} would be written as if they were weights", source.stored().checkpoint()->path()),
        "; give the base model as the first source, or name the halves in a rule");
}

} // namespace

WholeWeights::WholeWeights(const PlanRequest &request, Plan &plan, Folding folding, const Context &context)
    : m_request(request), m_plan(plan), m_source(plan.source)
{
    if (plan.target)
        m_target.emplace(*plan.target);
    if (folding == Folding::None)
        return;
    if (m_target) {
        // In reverse the recipe runs forward on the target, which must so look like a source.
        m_target->fold([](const PartedWeight &) { return true; },
                       request.reverse ? PlainView::Parts::Hidden : PlainView::Parts::Shown);
    }
    if (m_source.weights().empty())
        return;
    if (folding == Folding::ByRules) {
        const RecipeScope stored(request.recipe, request.params, &plan.source, target(),
                                 request.sources[0].config, context, {&request.sources});
        m_named = weightsWithNamedParts(request.recipe, stored, m_source);
    }
    m_source.fold([&](const PartedWeight &weight) {
        // A target may have the same parts where nothing tells what they are, as one of shapes does.
        const auto isInTarget = [&](const std::string &key) {
            return plan.target->findTensor(key) != nullptr;
        };
        const bool isWantedAsStored = m_target && !m_target->index().find(weight.key) &&
                                      weight.storedKeys != std::vector{weight.key} &&
                                      std::ranges::all_of(weight.storedKeys, isInTarget);
        return !m_named.contains(&weight) && !isWantedAsStored;
    });
}

bool WholeWeights::couldFoldMore() const
{
    const auto hasMore = [](const PlainView &side) {
        return std::ranges::any_of(side.weights(), [&](const PartedWeight &weight) {
            return weight.isDecodable && !side.isFolded(weight);
        });
    };
    return hasMore(m_source) || (m_target && hasMore(*m_target));
}

void WholeWeights::restore(Mapping &mapping, const RecipeScope &scope, std::optional<DType> dtype,
                           std::function<Mapping()> mapStored)
{
    if (!m_source.foldsAny() && (!m_target || m_target->weights().empty()))
        return;
    restoreItems(mapping);
    PartDrafter drafter(m_source, std::move(mapStored));
    std::vector<PlainDraft> drafts;
    drafts.reserve(mapping.drafts.size());
    for (Draft &draft : std::exchange(mapping.drafts, {}))
        drafts.push_back(drafter.plainDraftOf(std::move(draft)));
    std::unordered_map<int, std::vector<Pattern>> patterns;
    const RuleFits fits = [&](int rule, const std::string &key) {
        if (!patterns.contains(rule))
            patterns[rule] = compileRule(m_request.recipe, rule, scope).patterns;
        return std::ranges::any_of(patterns[rule],
                                   [&](const Pattern &pattern) { return pattern.match(key).has_value(); });
    };
    drafts = m_target ? withTargetParts(std::move(drafts), *m_target, drafter, fits, mapping, m_plan)
                      : withOwnParts(std::move(drafts), m_source, drafter, dtype, mapping, m_plan);
    reportPlain(drafts, m_source, m_plan.diagnostics);
    mapping.drafts.reserve(drafts.size());
    for (PlainDraft &plain : drafts)
        mapping.drafts.push_back(std::move(plain.draft));
    for (const auto &composite : m_plan.composites) {
        for (const Composite::Part &part : composite->parts) {
            if (composite->kind == Kind::Quantised)
                m_encodedKeys.insert(part.key);
        }
    }
}

void WholeWeights::restoreItems(Mapping &mapping) const
{
    const auto keyOf = [&](const Item *item) { return std::string(source().keyOf(*item)); };
    for (auto &[key, item] : mapping.values)
        item = m_plan.source.find(keyOf(item));
    for (const Item *item : std::exchange(mapping.dropped, {})) {
        if (const PartedWeight *weight = item ? m_source.foldedAt(keyOf(item)) : nullptr)
            mapping.dropped.insert(weight->stored.begin(), weight->stored.end());
        else if (item)
            mapping.dropped.insert(m_plan.source.find(keyOf(item)));
    }
    // A plain value that describes a weight is spent with it.
    for (const PartedWeight &weight : m_source.weights()) {
        for (const Item *item : weight.stored) {
            if (!item->isTensor() && m_source.isFolded(weight))
                mapping.dropped.insert(item);
        }
    }
    for (Diagnostic &diagnostic : m_plan.diagnostics) {
        if (const PartedWeight *weight = m_source.foldedAt(diagnostic.sourceKey))
            diagnostic.sourceKey = m_plan.source.keyOf(*weight->stored[0]);
    }
}

bool WholeWeights::isEncoded(const Draft &draft) const
{
    if (m_encodedKeys.contains(draft.key))
        return true;
    if (m_source.weights().empty() || draft.sources.empty())
        return false;
    // Parts of one weight that a rule joins are no longer pieces of it.
    std::unordered_set<const PartedWeight *> holders;
    return std::ranges::all_of(draft.sources, [&](const std::string &key) {
        const PartedWeight *weight = m_source.index().holderOf(m_plan.source.find(key));
        return weight && weight->is(Kind::Quantised) && !m_source.isFolded(*weight) &&
               holders.insert(weight).second;
    });
}

void WholeWeights::check(const Mapping &mapping, const RecipeScope &scope, std::optional<DType> dtype) const
{
    PartHandling handling{
        .recipe = m_request.recipe, .named = m_named, .isSwept = [&](const std::string &key) {
            return mapping.swept.contains(source().find(key));
        }};
    if (!m_request.reverse)
        handling.claims = claimsOnUnfolded(m_request.recipe, scope, m_source);
    checkStoredParts(m_source, handling, dtype, m_plan);
    if (m_target)
        return;
    std::unordered_set<std::string_view> needed;
    for (const auto &composite : m_plan.composites)
        needed.insert(composite->metadata.begin(), composite->metadata.end());
    std::unordered_set<std::string_view> spent;
    for (const PartedWeight &weight : m_source.weights())
        spent.insert(weight.composite->metadata.begin(), weight.composite->metadata.end());
    std::erase_if(m_plan.output.metadata, [&](const auto &entry) {
        return spent.contains(entry.first) && !needed.contains(entry.first);
    });
}

} // namespace tensorgraft
