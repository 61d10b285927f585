#include "widgets/window/inspection.h"

#include "core/edit/tensor_edits.h"
#include "core/jobs/parts.h"
#include "widgets/common/plain_text.h"
#include "widgets/compare/compare_view.h"
#include "widgets/document/document.h"
#include "widgets/inspect/tensor_inspector.h"
#include "widgets/map/key_view.h"
#include "widgets/map/map_view.h"

namespace tensorgraft {
namespace {

Shape gridOf(const Value *argument)
{
    const bool isPlain =
        argument && argument->isList() && std::ranges::all_of(argument->asList(), &Value::isInteger);
    return isPlain ? argument->asIntegers() : Shape();
}

/// What the rule says of the grids, where it says it without placeholders.
void addGrids(InspectedTensors &tensors, const Rule &rule)
{
    const auto resize = std::ranges::find(rule.ops, "resize_pos_embed", &OpStep::name);
    if (resize == rule.ops.end())
        return;
    tensors.source.grid = gridOf(resize->arguments.find("from_grid"));
    tensors.converted.grid = tensors.target.grid = gridOf(resize->arguments.find("grid"));
    if (const Value *prefix = resize->arguments.find("prefix_tokens"); prefix && prefix->isInteger())
        tensors.source.prefixTokens = tensors.converted.prefixTokens = tensors.target.prefixTokens =
            prefix->asInteger();
}

InspectedTensor titled(const QString &role, std::string_view key, TensorPtr tensor)
{
    return {role + ": " + displayText(key), std::move(tensor)};
}

/// The part that holds the bulk of a weight shows that weight, since packed codes say nothing.
InspectedTensor titled(const QString &role, const KeyNode &node)
{
    if (!node.isBulk || !node.weight->value || node.weight->kind == Composite::Kind::Merged)
        return titled(role, node.key, node.tensor);
    return {Inspection::tr("%1: %2, from its %3 parts")
                .arg(role, displayText(node.weight->key), displayText(node.weight->encoding)),
            node.weight->value};
}

InspectedTensor titled(const QString &role, const KeyTree &tree, const std::string &key)
{
    const int id = tree.findLeaf(key);
    return id < 0 ? titled(role, key, nullptr) : titled(role, tree[id]);
}

InspectedTensors tensorsOf(const MappedPlan &mapping, const PlannedTensor &planned, const KeyNode *sourceNode)
{
    const Plan &plan = mapping.plan;
    InspectedTensors tensors;
    TensorPtr storedSource;
    if (!planned.sources.empty()) {
        const std::string &key = sourceNode ? sourceNode->key : planned.sources.front();
        tensors.source = titled(Inspection::tr("Source"), mapping.tree(Side::Source), key);
        storedSource = plan.source.findTensor(key);
    }
    if (plan.target)
        tensors.target = titled(Inspection::tr("Target"), mapping.tree(Side::Target), planned.key);
    const bool isAsShown = planned.tensor == tensors.source.tensor || planned.tensor == storedSource ||
                           (plan.target && planned.tensor == plan.target->findTensor(planned.key));
    if (!isAsShown)
        tensors.converted = titled(Inspection::tr("Converted"), planned.key, planned.tensor);
    if (planned.rule >= 0)
        addGrids(tensors, mapping.request.recipe.rules[planned.rule]);
    tensors.editable = planned.tensor && !planned.sources.empty() &&
                       (planned.tensor == tensors.source.tensor || planned.tensor != storedSource);
    return tensors;
}

} // namespace

Inspection::Inspection(Document &document, MapView &map, TensorInspector &inspector, CompareView &compare)
    : QObject(&map), m_document(document), m_map(map), m_inspector(inspector), m_compare(compare)
{
    connect(&map, &MapView::currentChanged, this, &Inspection::inspect);
    connect(&document, &Document::mappingChanged, this, &Inspection::compare);
    connect(&document, &Document::deviceChanged, this, &Inspection::inspect);
    connect(&document, &Document::deviceChanged, this, &Inspection::compare);
    connect(&inspector, &TensorInspector::cellEdited, this, [this](const Shape &index, const Value &value) {
        const TensorChange change{m_editedKey,
                                  {m_editedKey},
                                  {{"set", Value::Map{{"at", Value::listOf(index)}, {"value", value}}}}};
        m_document.edit(tr("Edit Cell"),
                        [change](const PlanRequest &request) { return changeTensors(request, {change}); });
    });
    connect(&compare, &CompareView::mendRequested, this, [this](const Mends &mends) {
        m_document.edit(tr("Mend"),
                        [mends](const PlanRequest &request) { return applyMends(request, mends); });
    });
}

void Inspection::inspect()
{
    const KeyView &view = m_map.activeView();
    const int id = m_map.inspectedId();
    const KeyNode *node = id > 0 ? &view.keys().tree()[id] : nullptr;
    const bool isSource = view.keys().side() == Side::Source;
    InspectedTensors tensors;
    if (const PlannedTensor *planned = m_map.inspectedOutput()) {
        tensors = tensorsOf(*m_document.mapping(), *planned, isSource ? node : nullptr);
        m_editedKey = planned->key;
    } else if (node) {
        const bool isTarget = !isSource && m_document.mapping()->hasTarget();
        (isTarget ? tensors.target : tensors.source) = titled(isTarget ? tr("Target") : tr("Source"), *node);
    }
    tensors.device = m_document.device();
    m_inspector.show(tensors);
}

void Inspection::compare()
{
    if (m_document.mapping())
        m_compare.compare(m_document.mapping()->request, m_document.device());
}

} // namespace tensorgraft
