// The part of Mapper that starts from the destination: what no rule moves there is tied, kept or initialised.

#include "core/plan/mapping.h"
#include "core/recipe/template.h"
#include "core/tensor/stored.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;
using Origin = PlannedTensor::Origin;

} // namespace

bool hasTies(const Rooted &side)
{
    std::vector<const Tensor *> tensors;
    for (const Item *item : side.items()) {
        if (item->isTensor())
            tensors.push_back(item->tensor().get());
    }
    std::ranges::sort(tensors);
    return std::ranges::adjacent_find(tensors) != tensors.end();
}

void Mapper::fillTies()
{
    if (!m_destination || !std::exchange(m_hasTiesToFill, false) || !hasTies(*m_destination))
        return;
    std::vector<const Item *> unfilled;
    for (const Item *item : m_destination->items()) {
        m_scope.throwIfStopped();
        if (item->isTensor() && !isWritten(m_destination->keyOf(*item)))
            unfilled.push_back(item);
    }
    if (unfilled.empty())
        return;
    std::unordered_map<const Tensor *, std::size_t> filled;
    filled.reserve(m_mapping.drafts.size());
    for (std::size_t i = 0; i < m_mapping.drafts.size(); ++i) {
        m_scope.throwIfStopped();
        filled.try_emplace(m_destination->findTensor(m_mapping.drafts[i].key).get(), i);
    }
    for (const Item *item : unfilled) {
        m_scope.throwIfStopped();
        const auto twin = filled.find(item->tensor().get());
        if (twin == filled.end())
            continue;
        const std::string key(m_destination->keyOf(*item));
        Draft draft = m_mapping.drafts[twin->second];
        m_mapping.diagnostics.push_back(
            {Severity::Note, "tied",
             fmt::format("{}: filled from {}, to which the target ties it", key, draft.key), key});
        draft.key = key;
        draft.origin = Origin::Tied;
        add(std::move(draft));
    }
}

void Mapper::fill(const CompiledRule &rule)
{
    std::vector<Lane> lanes;
    try {
        if (!rule.rule->shape.isNull()) {
            const Shape shape = evaluate(parseValueTemplate(rule.rule->shape), m_scope).asIntegers();
            for (const Pattern &pattern : rule.patterns) {
                const std::string key = pattern.asKey().value_or("");
                lanes.push_back(
                    {{},
                     {key},
                     {{shapeOnlyTensor(DType::Float32, shape, "it has a shape and no values"), key}}});
            }
        } else if (m_destination) {
            for (auto &[item, bindings] : candidates(rule, *m_destination)) {
                const std::string key(m_destination->keyOf(*item));
                if (item->isTensor())
                    lanes.push_back({std::move(bindings), {key}, {{item->tensor(), key}}});
            }
        }
    } catch (const Error &error) {
        report(rule, {}, error);
    }
    for (const Lane &lane : lanes) {
        m_scope.throwIfStopped();
        try {
            const Draft *written = m_draftKeys.find(lane.inputKeys[0], m_mapping.drafts, &Draft::key);
            if (written && written->origin == Origin::Tied && rule.rule->kind == Rule::Kind::Keep)
                m_mapping.excused.insert(rule.index);
            if (isWritten(lane.inputKeys[0]) || !holds(rule, lane))
                continue;
            ++m_mapping.matchCounts[rule.index];
            // Of keys that the target ties only the first is made; the others then follow it.
            if (!rule.rule->shape.isNull() || m_filled.insert(lane.flows[0].tensor.get()).second)
                makeOutputs(rule, {lane});
            else
                m_hasTiesToFill = true;
        } catch (const Error &error) {
            report(rule, lane.inputKeys[0], error);
        }
    }
}

} // namespace tensorgraft
