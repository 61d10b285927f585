#include "widgets/edit/value_editor.h"

#include "core/edit/setting_edits.h"
#include "core/edit/tensor_edits.h"
#include "core/recipe/edit_recipe.h"
#include "core/recipe/format_recipe.h"
#include "widgets/common/actions.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/edit/text_prompt.h"
#include "widgets/map/key_view.h"
#include "widgets/map/map_view.h"

namespace tensorgraft {

ValueEditor::ValueEditor(Document &document, MapView &map)
    : QObject(&map), m_document(document), m_map(map),
      m_edit(makeAction(this, tr("Edit &Value…"), {}, [this] { editCurrent(); })),
      m_addMetadata(makeAction(this, tr("Add Me&tadata…"), {}, [this] {
          askForText(&m_map, tr("Add Metadata"), tr("Name"), {},
                     [this](const std::string &name) { askForMetadata(name, {}); });
      }))
{
    const auto enable = [this] {
        m_edit->setEnabled(currentValue() > 0);
        m_addMetadata->setEnabled(m_document.mapping() != nullptr);
    };
    connect(&map, &MapView::currentChanged, this, enable);
    for (const Side side : {Side::Source, Side::Target})
        connect(&map.view(side), &KeyView::activated, m_edit, &QAction::trigger);
    enable();
}

int ValueEditor::currentValue() const
{
    const KeyNode *node = m_map.currentNode();
    if (!node || node->kind != KeyNode::Kind::Value || node->value->kind == Node::Kind::Object)
        return -1;
    const KeyView &view = m_map.activeView();
    if (view.keys().side() == Side::Target)
        return view.currentId();
    const auto links = view.keys().mapped().linksOf(view.currentId());
    if (!links.empty())
        return links.front().other;
    return node->section == KeyNode::Section::Root
               ? -1
               : view.keys().mapping()->tree(Side::Target).findLike(*node);
}

void ValueEditor::editCurrent()
{
    const MappedPlan &mapping = *m_document.mapping();
    const KeyNode &node = mapping.tree(Side::Target)[currentValue()];
    const Value old = plainValue(*node.value);
    if (node.section == KeyNode::Section::Meta) {
        askForMetadata(node.key, old.asText());
        return;
    }
    const std::string key = mapping.wholeOutputKey(node);
    askForText(
        &m_map, tr("Edit Value"), displayText(key) + (old.isText() ? tr(", as text") : tr(", as YAML")),
        QString::fromStdString(old.isText() ? old.asText() : formatYaml(old)),
        [this, key, old](const std::string &text) {
            m_document.edit(tr("Edit Value"), [key, old, text](const PlanRequest &request) {
                return setField(request.recipe, {"output", "values", key}, asLiteral(retyped(old, text)));
            });
        });
}

void ValueEditor::askForMetadata(const std::string &name, const std::string &old)
{
    askForText(&m_map, tr("Edit Metadata"), displayText(name), QString::fromStdString(old),
               [this, name](const std::string &text) {
                   m_document.edit(tr("Edit Metadata"), [name, text](const PlanRequest &request) {
                       return setField(request.recipe, {"output", "metadata", name}, asLiteral(text));
                   });
               });
}

} // namespace tensorgraft
