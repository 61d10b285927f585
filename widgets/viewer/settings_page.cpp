#include "widgets/viewer/settings_page.h"

#include "widgets/common/actions.h"
#include "widgets/common/freed_on_worker.h"
#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/common/theme.h"
#include "widgets/document/document.h"
#include "widgets/edit/text_prompt.h"
#include "widgets/viewer/settings_model.h"

#include <QBoxLayout>
#include <QHeaderView>
#include <QLineEdit>
#include <QScopedValueRollback>
#include <QScrollBar>
#include <QToolButton>
#include <QTreeView>

namespace tensorgraft {
namespace {

using Tone = Message::Tone;

/// A longer map, such as the labels, starts closed.
constexpr std::size_t mostFieldsOpen = 60;
constexpr std::size_t mostRowsOpen = 4000;

std::string identityOf(SettingKind kind, const std::string &name, bool isSheet = false)
{
    return std::string{kind == SettingKind::OfConfig ? 'c' : 'm', isSheet ? 's' : 'f'} + name;
}

std::string identityOf(const SettingRow &row)
{
    return identityOf(row.kind, row.name, row.isSheet());
}

Recipe withValue(const Recipe &recipe, const SettingRow &row, const Value &value)
{
    if (value == row.before && statesSetting(recipe, row.kind, row.name))
        return revertSetting(recipe, row.kind, row.name);
    if (value == row.after)
        return recipe;
    return value.isNull() ? setToNull(recipe, row.name) : changeSetting(recipe, row.kind, row.name, value);
}

} // namespace

struct SettingsPage::Shown {
    std::shared_ptr<const SettingRows> rows;
    Diagnostics diagnostics;
    bool hasConfig = false;
};

SettingsPage::SettingsPage(Document &document)
    : m_document(document), m_search(new QLineEdit), m_view(new QTreeView), m_model(new SettingsModel(this)),
      m_status(new MessageBar(tr("Config status"))),
      m_edit(makeAction(
          this, tr("Edit Field…"), {}, [this] { askForValue(*currentRow()); }, "rename")),
      m_setNull(makeAction(this, tr("Set to Null"), {}, [this] { setNull(); })),
      m_add(makeAction(
          this, tr("Add Field…"), {}, [this] { addField(); }, "add")),
      m_remove(makeAction(
          this, tr("Remove Field"), QKeySequence::Delete, [this] { remove(); }, "delete")),
      m_revert(makeAction(this, tr("Revert Field"), {}, [this] { revert(); }, "undo"))
{
    m_search->setAccessibleName(tr("Search the config"));
    m_search->setPlaceholderText(tr("Name or value"));
    m_search->setClearButtonEnabled(true);
    m_search->addAction(themedIcon("search"), QLineEdit::LeadingPosition);
    m_search->setMaximumWidth(300);
    m_view->setAccessibleName(tr("Config fields"));
    m_view->setModel(m_model);
    m_view->setFrameShape(QFrame::NoFrame);
    m_view->setUniformRowHeights(true);
    m_view->setAlternatingRowColors(true);
    m_view->setIndentation(14);
    m_view->setContextMenuPolicy(Qt::ActionsContextMenu);
    m_view->header()->setStretchLastSection(false);
    m_view->header()->setSectionResizeMode(SettingsModel::ValueColumn, QHeaderView::Stretch);
    m_view->setColumnWidth(SettingsModel::NameColumn, fontMetrics().averageCharWidth() * 42);
    m_view->setColumnWidth(SettingsModel::FormerColumn, fontMetrics().averageCharWidth() * 28);
    m_remove->setShortcutContext(Qt::WidgetShortcut);
    m_status->reserveLines(2);

    auto *tools = new QHBoxLayout;
    tools->setContentsMargins(13, 4, 13, 4);
    tools->setSpacing(2);
    tools->addWidget(m_search, 3);
    tools->addSpacing(6);
    for (QAction *action : {m_edit, m_setNull, m_add, m_remove, m_revert}) {
        m_view->addAction(action);
        tools->addWidget(buttonFor(action, true));
    }
    tools->addStretch(1);
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addLayout(tools);
    layout->addWidget(m_view, 1);
    layout->addWidget(m_status);

    connect(&document, &Document::mappingChanged, this, &SettingsPage::refresh);
    connect(m_search, &QLineEdit::textChanged, this, &SettingsPage::refresh);
    connect(m_view, &QTreeView::activated, m_edit, &QAction::trigger);
    connect(m_view->selectionModel(), &QItemSelectionModel::currentChanged, this,
            &SettingsPage::enableActions);
    for (const auto &[signal, isOpen] :
         {std::pair(&QTreeView::expanded, true), std::pair(&QTreeView::collapsed, false)}) {
        connect(m_view, signal, this, [this, isOpen = isOpen](const QModelIndex &index) {
            if (!m_isRestoring)
                m_isOpen[identityOf(m_model->rowAt(index))] = isOpen;
        });
    }
    enableActions();
}

void SettingsPage::showEvent(QShowEvent * /*event*/)
{
    refresh();
}

void SettingsPage::refresh()
{
    m_runner.cancel();
    if (!isVisible() || !m_document.mapping())
        return;
    m_runner.start(
        [mapping = m_document.mapping(), search = m_search->text().trimmed(),
         device = m_document.device()](Context context) {
            context.device = device;
            const jobs::SettingsSheets found = jobs::settingsOf(*mapping, context);
            return Shown{freedOnWorker<SettingRows>(rowsOf(found.sheets, search)), found.diagnostics,
                         found.sheets.size() > 1};
        },
        [this](const Outcome<Shown> &outcome) {
            if (outcome.value)
                display(*outcome.value);
            else
                m_status->setMessage(
                    {Tone::Error, asSentence(tr("The config cannot be shown"), outcome.error)});
        });
}

void SettingsPage::display(const Shown &shown)
{
    const QScopedValueRollback restoring(m_isRestoring, true);
    const bool isNew = !m_wanted.empty();
    const std::string current = isNew          ? std::exchange(m_wanted, {})
                                : currentRow() ? identityOf(*currentRow())
                                               : "";
    const int scrolled = m_view->verticalScrollBar()->value();
    m_model->show(shown.rows);
    const SettingRows &rows = m_model->rows();
    std::size_t opened = 0;
    QModelIndex found;
    for (int id = 1; id < std::ssize(rows); ++id) {
        const SettingRow &row = rows[id];
        if (current.ends_with(row.name) && identityOf(row) == current)
            found = m_model->indexOf(id);
        if (row.children.empty() || opened > mostRowsOpen)
            continue;
        const auto chosen = m_isOpen.find(identityOf(row));
        if (chosen != m_isOpen.end() ? chosen->second
                                     : row.isSheet() || row.children.size() <= mostFieldsOpen) {
            m_view->expand(m_model->indexOf(id));
            opened += row.children.size();
        }
    }
    m_view->doItemsLayout();
    m_view->setCurrentIndex(found);
    if (!isNew)
        m_view->verticalScrollBar()->setValue(scrolled);
    enableActions();

    if (hasProblems(shown.diagnostics))
        m_status->setMessage({Tone::Error, displayText(shown.diagnostics.front().message)});
    else
        m_status->setMessage(
            {Tone::Plain,
             (shown.hasConfig
                  ? tr("This is what would be saved. Fields that describe the tensors follow them by "
                       "themselves.")
                  : tr("No library's config belongs to this checkpoint. Its plain values are in the tree.")) +
                 tr("\nDouble-click a field to change it.")});
}

const SettingRow *SettingsPage::currentRow() const
{
    return m_view->currentIndex().isValid() ? &m_model->rowAt(m_view->currentIndex()) : nullptr;
}

void SettingsPage::enableActions()
{
    const SettingRow *row = currentRow();
    const bool isField = row && row->isReachable && !row->isSheet();
    m_edit->setEnabled(isField && !row->isMap);
    m_setNull->setEnabled(isField && row->kind == SettingKind::OfConfig &&
                          !(row->after && row->after->isNull()));
    m_add->setEnabled(row ? row->isReachable : m_model->rowCount() > 0);
    m_remove->setEnabled(isField && row->after);
    m_revert->setEnabled(isField && m_document.mapping() &&
                         statesSetting(m_document.mapping()->request.recipe, row->kind, row->name));
}

void SettingsPage::askForValue(const SettingRow &row)
{
    const std::optional<Value> &old = row.after ? row.after : row.before;
    const bool isText = row.kind == SettingKind::OfMetadata || (old && old->isText());
    const auto change = [this, row,
                         former = isText ? Value("") : old.value_or(Value())](const std::string &typed) {
        m_wanted = identityOf(row.kind, row.name);
        m_document.edit(row.kind == SettingKind::OfConfig ? tr("Edit Config") : tr("Edit Metadata"),
                        [row, former, typed](const PlanRequest &request) {
                            return withValue(request.recipe, row, retyped(former, typed));
                        });
    };
    askForText(this, tr("Edit Field"), displayText(row.name) + (isText ? tr(", as text") : tr(", as YAML")),
               old ? typedForm(*old) : QString(), change);
}

/// For text and maps too, which cannot be typed as YAML.
void SettingsPage::setNull()
{
    m_document.edit(tr("Edit Config"), [row = *currentRow()](const PlanRequest &request) {
        return withValue(request.recipe, row, {});
    });
}

void SettingsPage::addField()
{
    const SettingRows &rows = m_model->rows();
    const SettingRow *row = currentRow() ? currentRow() : &rows[rows.front().children.front()];
    const SettingRow &holder = row->isMap ? *row : rows[row->parent];
    askForText(this, tr("Add Field"), tr("The name of a new field in %1").arg(holder.label), {},
               [this, holder](const std::string &name) {
                   if (!name.empty())
                       askForValue({holder.kind, holder.nameOf(name)});
               });
}

void SettingsPage::remove()
{
    m_document.edit(tr("Remove Field"), [row = *currentRow()](const PlanRequest &request) {
        return !row.before && statesSetting(request.recipe, row.kind, row.name)
                   ? revertSetting(request.recipe, row.kind, row.name)
                   : changeSetting(request.recipe, row.kind, row.name, {});
    });
}

void SettingsPage::revert()
{
    m_document.edit(tr("Revert Field"), [row = *currentRow()](const PlanRequest &request) {
        return revertSetting(request.recipe, row.kind, row.name);
    });
}

} // namespace tensorgraft
