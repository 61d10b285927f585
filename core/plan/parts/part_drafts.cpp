#include "core/plan/parts/part_drafts.h"

#include "core/ops/twin_check.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tensorgraft {
namespace {

/// `part`, cast as a rule cast the whole.
Flow castAlike(const Flow &whole, Flow part)
{
    if (!whole.madeBy || !isFloating(part.tensor->dtype()))
        return part;
    const Application &step = *whole.madeBy;
    TensorPtr tensor = cast(part.tensor, whole.tensor->dtype());
    return {
        std::move(tensor),
        {},
        std::make_shared<Application>(Application{step.op, step.arguments, {std::move(part)}, 1, step.line})};
}

} // namespace

PlainDraft PartDrafter::plainDraftOf(Draft draft) const
{
    PlainDraft plain{std::move(draft)};
    std::vector<std::string> &sources = plain.draft.sources;
    for (const std::string &key : sources)
        plain.changed.push_back(m_source.foldedAt(key));
    sources = m_source.storedKeys(sources);
    plain.folded = plain.changed;
    std::erase(plain.folded, nullptr);
    if (std::ranges::count(plain.changed, nullptr) > 0 || !plain.draft.flow.tensor)
        plain.changed.clear();
    const auto changes = [](const Application &step) { return step.op->name != "cast"; };
    if (plain.changed.size() == 1 && !plain.draft.flow.passedThrough(changes))
        plain.whole = std::exchange(plain.changed, {}).front();
    return plain;
}

std::vector<PlainDraft> PartDrafter::partsOf(const PlainDraft &plain, const std::vector<std::string> &keys,
                                             Mapping &mapping) const
{
    const PartedWeight &weight = *plain.whole;
    std::vector<PlainDraft> parts;
    for (std::size_t i = 0; i < keys.size(); ++i) {
        const PartedWeight *inner = weight.inner[i];
        const std::string &from = weight.partKeys[i];
        const Item *item = m_source.stored().find(from);
        if (!inner && !item->isTensor()) {
            mapping.values.emplace_back(keys[i], item);
            continue;
        }
        Flow flow{inner ? inner->composite->value : item->tensor(), from};
        // Codes and their scales mean what they do only in their own dtypes.
        if (!weight.is(Composite::Kind::Quantised))
            flow = castAlike(plain.draft.flow, std::move(flow));
        parts.push_back({{keys[i], plain.draft.origin, plain.draft.rule, std::move(flow),
                          inner ? inner->storedKeys : std::vector{from}},
                         inner});
    }
    return parts;
}

std::vector<PlainDraft> PartDrafter::partsAfterOps(const PlainDraft &plain,
                                                   const std::vector<std::string> &keys)
{
    const auto isLikeFirst = [&](const PartedWeight *weight) {
        const Composite &first = *plain.changed[0]->composite;
        return weight->is(Composite::Kind::Quantised) && weight->composite->decode &&
               weight->composite->encoding == first.encoding &&
               weight->composite->settings == first.settings && weight->partKeys.size() == keys.size();
    };
    if (plain.changed.empty() || !std::ranges::all_of(plain.changed, isLikeFirst))
        return {};
    if (!m_stored) {
        m_stored.emplace();
        for (Draft &draft : m_mapStored().drafts)
            m_stored->try_emplace(draft.key, std::move(draft));
    }
    std::vector<PlainDraft> parts;
    Tensors tensors;
    for (const std::string &key : keys) {
        const auto found = m_stored->find(key);
        if (found == m_stored->end() || !found->second.flow.tensor || found->second.sources.empty())
            return {};
        parts.push_back({found->second});
        tensors.push_back(found->second.flow.tensor);
    }
    const Composite &like = *plain.changed[0]->composite;
    TensorPtr decoded;
    try {
        decoded = like.decode(tensors);
    } catch (const Error &) {
        return {};
    }
    const TensorPtr &wanted = plain.draft.flow.tensor;
    if (tensors[0]->dtype() != like.parts[0].tensor->dtype() || decoded->shape() != wanted->shape() ||
        decoded->dtype() != wanted->dtype())
        return {};
    if (decoded->hasData()) {
        parts[0].draft.flow.tensor = checkingTwins(
            tensors[0], decoded, wanted,
            {Diagnostic::Severity::Problem, "part",
             fmt::format(
                 "{}: the rule's ops do not do to the parts of this {} weight what they would do to its "
                 "values; decode it with --dtype, or with a target that has it plain",
                 plain.draft.key, like.encoding),
             keys[0]});
    }
    return parts;
}

} // namespace tensorgraft
