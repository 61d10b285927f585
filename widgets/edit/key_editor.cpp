#include "widgets/edit/key_editor.h"

#include "core/edit/link_edits.h"
#include "core/edit/tensor_edits.h"
#include "core/recipe/edit_recipe.h"
#include "core/recipe/format_recipe.h"
#include "widgets/common/actions.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/edit/op_dialog.h"
#include "widgets/edit/rename_dialog.h"
#include "widgets/edit/text_prompt.h"
#include "widgets/map/key_drag.h"
#include "widgets/map/key_view.h"
#include "widgets/map/map_view.h"

#include <QMenu>

namespace tensorgraft {
namespace {

using Keys = std::vector<std::string>;

constexpr std::size_t mostPreviewedInputs = 256;

/// The one key, or the group that holds them all; empty when there is none.
std::string commonName(const Keys &keys)
{
    if (keys.size() == 1)
        return keys.front();
    const std::string_view group = groupOf(keys);
    return std::string(group.substr(0, group.size() - 1));
}

/// Puts `fresh` in place of the first `length` characters of each key.
std::vector<TensorChange> withNewStart(const Keys &keys, std::size_t length, const std::string &fresh,
                                       bool keepsOriginal)
{
    std::vector<TensorChange> changes;
    for (const std::string &key : keys) {
        std::string name = fresh + key.substr(length);
        // Without a name, a group dissolves.
        if (fresh.empty() && length > 0 && name.find_first_of("./") == 0)
            name.erase(0, 1);
        if (!name.empty() && name != key)
            changes.push_back({key, keepsOriginal ? Keys{key, name} : Keys{name}});
    }
    return changes;
}

/// What the keys in a group, or beside a leaf, start with.
std::string destinationOf(const MappedPlan &mapping, const KeyDrop &drop)
{
    const std::string &key = drop.onto.front();
    const KeyTree &tree = mapping.tree(Side::Target);
    const int group = drop.isOntoGroup ? tree.findLike({key, KeyNode::Kind::Group}) : -1;
    return group < 0 ? std::string(groupOf(key)) : key + tree[group].separator;
}

} // namespace

KeyEditor::KeyEditor(Document &document, MapView &map, KeyDrag &drag)
    : QObject(&map), m_document(document), m_map(map),
      m_renameInBulk(
          makeAction(this, tr("Rename in &Bulk…"), Qt::CTRL | Qt::Key_H, [this] { renameInBulk(); })),
      m_delete(makeAction(this, tr("&Delete"), QKeySequence::Delete, [this] { remove(); }, "delete"))
{
    QAction *renameOne = makeAction(this, tr("Re&name…"), Qt::Key_F2, [this] { rename(false); }, "rename");
    QAction *move = makeAction(this, tr("&Move To…"), {}, [this] { moveSelection(); });
    QAction *duplicate = makeAction(this, tr("Du&plicate…"), Qt::CTRL | Qt::Key_D, [this] { rename(true); });
    QAction *apply = makeAction(this, tr("Apply &Op…"), Qt::CTRL | Qt::Key_P, [this] { applyOp(); }, "op");
    auto *casts = new QMenu(tr("&Cast To"), &map);
    for (const char *name : {"float32", "bfloat16", "float16", "float64", "float8_e4m3fn", "float8_e5m2",
                             "int64", "int32", "int8", "uint8", "bool"}) {
        casts->addAction(makeAction(this, name, {}, [this, name] {
            appendOp(tr("Cast"), m_map.selectedKeys(Side::Target), {"cast", Value::Map{{"dtype", name}}});
        }));
    }
    m_nameActions = {renameOne, move, duplicate};
    m_opActions = {casts->menuAction(), apply};
    m_actions = {renameOne, m_renameInBulk, move, duplicate, m_delete, casts->menuAction(), apply};
    m_mainActions = {renameOne, m_delete, apply};
    // Elsewhere the key means other things.
    m_delete->setShortcutContext(Qt::WidgetShortcut);
    for (const Side side : {Side::Source, Side::Target})
        map.view(side).addAction(m_delete);

    connect(&map, &MapView::currentChanged, this, &KeyEditor::enableActions);
    connect(&drag, &KeyDrag::dropped, this, &KeyEditor::moveDropped);
    connect(&drag, &KeyDrag::hovered, this, [this, &drag](const KeyDrop &drop) {
        if (!isEditing())
            return;
        const std::string &first = drop.dragged.front();
        const std::string moved =
            destinationOf(*m_document.mapping(), drop) + first.substr(groupOf(first).size());
        drag.showHint(moved == first ? tr("It is there already") : tr("Move to %1").arg(displayText(moved)));
    });
    enableActions();
}

bool KeyEditor::isEditing() const
{
    return m_document.mapping() && !m_document.mapping()->hasTarget();
}

void KeyEditor::enableActions()
{
    const KeyNode *node = m_map.currentNode();
    const bool hasOutputs =
        node && node->section == KeyNode::Section::Root &&
        !m_map.activeView().keys().mapped().linksOf(m_map.activeView().currentId()).empty();
    for (QAction *action : m_nameActions)
        action->setEnabled(hasOutputs && isEditing());
    for (QAction *action : m_opActions)
        action->setEnabled(hasOutputs && node->kind != KeyNode::Kind::Value);
    m_renameInBulk->setEnabled(isEditing());
    m_delete->setEnabled(node && isEditing());
}

void KeyEditor::change(const QString &title, std::vector<TensorChange> changes)
{
    m_document.edit(title, [all = std::make_shared<const std::vector<TensorChange>>(std::move(changes))](
                               const PlanRequest &request) { return changeTensors(request, *all); });
}

void KeyEditor::rename(bool keepsOriginal)
{
    const Keys keys = m_map.selectedKeys(Side::Target);
    if (keys.empty())
        return;
    const std::string name = commonName(keys);
    if (name.empty() && !keepsOriginal) {
        renameInBulk();
        return;
    }
    const QString title = keepsOriginal ? tr("Duplicate") : tr("Rename");
    askForText(
        &m_map, title,
        keys.size() == 1 ? tr("New key") : tr("New group for %1").arg(countOf(std::ssize(keys), "key")),
        QString::fromStdString(name) + (keepsOriginal ? "_copy" : ""),
        [this, title, keys, name, keepsOriginal](const std::string &fresh) {
            change(title, withNewStart(keys, name.size(), name.empty() ? fresh + '.' : fresh, keepsOriginal));
        });
}

void KeyEditor::renameInBulk()
{
    const MappedPlanPtr mapping = m_document.mapping();
    Keys keys = m_map.selectedKeys(Side::Target);
    if (keys.size() < 2) {
        keys.clear();
        const KeyTree &tree = mapping->tree(Side::Target);
        for (int id = 1; id < tree.size(); ++id) {
            if (tree[id].isLeaf() && tree[id].section == KeyNode::Section::Root)
                keys.push_back(tree[id].key);
        }
    }
    auto *dialog = new RenameDialog(mapping, std::move(keys), &m_map);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    connect(dialog, &QDialog::accepted, this, [this, dialog] { change(tr("Rename"), dialog->changes()); });
    dialog->open();
}

void KeyEditor::moveSelection()
{
    const Keys keys = m_map.selectedKeys(Side::Target);
    if (keys.empty())
        return;
    const std::string name = commonName(keys);
    const std::size_t length =
        m_map.activeView().selectedIds().size() > 1 && !name.empty() ? name.size() + 1 : groupOf(name).size();
    const char separator = length > 0 ? keys.front()[length - 1] : '.';
    askForText(&m_map, tr("Move"), tr("The group to move into; empty for the top"),
               QString::fromStdString(keys.front().substr(0, std::max<std::size_t>(length, 1) - 1)),
               [this, keys, length, separator](const std::string &group) {
                   change(tr("Move"),
                          withNewStart(keys, length, group.empty() ? group : group + separator, false));
               });
}

void KeyEditor::moveDropped(const KeyDrop &drop)
{
    if (!isEditing())
        return;
    const std::string destination = destinationOf(*m_document.mapping(), drop);
    std::vector<TensorChange> changes;
    for (const std::string &key : m_map.selectedKeys(Side::Target)) {
        const auto holder =
            std::ranges::find_if(drop.dragged, [&](const std::string &row) { return isAtOrUnder(key, row); });
        if (holder != drop.dragged.end())
            std::ranges::move(withNewStart({key}, groupOf(*holder).size(), destination, false),
                              std::back_inserter(changes));
    }
    change(tr("Move"), std::move(changes));
}

void KeyEditor::remove()
{
    const KeyModel &model = m_map.activeView().keys();
    Keys metadata;
    for (const int id : model.leavesUnder(m_map.activeView().selectedIds())) {
        const KeyNode &node = model.tree()[id];
        if (node.section == KeyNode::Section::Meta)
            metadata.push_back(node.key);
        if (node.section == KeyNode::Section::Outside) {
            m_map.setNews({Message::Tone::Warning, tr("Rules reach only inside the root. Set the root to the "
                                                      "whole file to delete this key, or leave "
                                                      "out all that is outside when you save.")});
            return;
        }
    }
    m_document.edit(tr("Delete"), [side = model.side(), keys = m_map.selectedKeys(model.side()),
                                   metadata](PlanRequest request) {
        for (const std::string &name : metadata)
            request.recipe = setField(request.recipe, {"output", "metadata", name}, Value());
        if (side == Side::Source && !keys.empty())
            return dropSources(request, keys);
        std::vector<TensorChange> changes;
        changes.reserve(keys.size());
        for (const std::string &key : keys)
            changes.push_back({key, {}});
        return changeTensors(request, changes);
    });
}

void KeyEditor::applyOp()
{
    Keys keys = m_map.selectedKeys(Side::Target);
    const Plan &plan = m_document.mapping()->plan;
    std::erase_if(
        keys, [&](const std::string &key) { return !plan.find(key) || !plan.find(key)->beforeFinalCast; });
    if (keys.empty())
        return;
    Tensors inputs;
    for (const std::string &key : std::span(keys).first(std::min(keys.size(), mostPreviewedInputs)))
        inputs.push_back(plan.find(key)->beforeFinalCast);
    auto *dialog = new OpDialog(
        inputs, keys.size() == 1 ? displayText(keys.front()) : countOf(std::ssize(keys), "tensor"), &m_map);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    connect(dialog, &QDialog::accepted, this, [this, dialog, keys] {
        if (dialog->resultKeys().empty()) {
            appendOp(tr("Apply Op"), keys, dialog->step());
            return;
        }
        m_document.edit(tr("Apply Op"), [keys, step = dialog->step(),
                                         results = dialog->resultKeys()](const PlanRequest &request) {
            return addJoinOrSplit(request, keys, step, results);
        });
    });
    dialog->open();
}

void KeyEditor::appendOp(const QString &title, const Keys &keys, const OpStep &step)
{
    std::vector<TensorChange> changes;
    for (const std::string &key : keys) {
        if (m_document.mapping()->plan.find(key))
            changes.push_back({key, {key}, {step}});
    }
    change(title, std::move(changes));
}

} // namespace tensorgraft
