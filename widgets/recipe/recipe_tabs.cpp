#include "widgets/recipe/recipe_tabs.h"

#include "widgets/common/actions.h"
#include "widgets/common/plain_text.h"
#include "widgets/common/row_list.h"
#include "widgets/document/document.h"
#include "widgets/map/auto_matcher.h"
#include "widgets/map/map_view.h"
#include "widgets/map/status_style.h"
#include "widgets/recipe/params_panel.h"
#include "widgets/recipe/rules_panel.h"
#include "widgets/recipe/yaml_editor.h"

#include <QGridLayout>
#include <QScopedValueRollback>
#include <QTabBar>
#include <QToolButton>

namespace tensorgraft {
namespace {

/// Nobody reads further, and the list stays quick.
constexpr int mostListedProblems = 2000;

QWidget *stacked(const QList<QWidget *> &widgets, QWidget *stretched)
{
    auto *page = new QWidget;
    auto *layout = new QVBoxLayout(page);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    for (QWidget *widget : widgets)
        layout->addWidget(widget, widget == stretched ? 1 : 0);
    return page;
}

RowList::Row rowFor(const Diagnostics &diagnostics, int index)
{
    if (index == mostListedProblems)
        return {{},
                RecipeTabs::tr("and %1 more").arg(diagnostics.size() - index),
                RecipeTabs::tr("The filters above the trees show them all.")};
    const Diagnostic &diagnostic = diagnostics[index];
    using enum Diagnostic::Severity;
    const Status problem = diagnostic.kind == "unfilled" ? Status::Missing : Status::Mismatch;
    const Status status = diagnostic.severity == Problem   ? problem
                          : diagnostic.severity == Warning ? Status::Unused
                                                           : Status::Ignored;
    const std::string &key = diagnostic.key.empty() ? diagnostic.sourceKey : diagnostic.key;
    const std::size_t repeated = diagnostic.message.starts_with(key + ": ") ? key.size() + 2 : 0;
    return {glyphOf(status), key.empty() ? displayText(diagnostic.kind).replace('_', ' ') : displayText(key),
            displayText(diagnostic.message.substr(repeated)),
            diagnostic.line > 0 ? RecipeTabs::tr("line %1").arg(diagnostic.line) : QString()};
}

RowList::Row rowFor(const Suggestion &suggestion)
{
    const auto [title, detail] = summaryOf(suggestion.rule);
    const QString count = suggestion.links.empty() ? QString() : QString::number(suggestion.links.size());
    return {glyphOf(suggestion.isSure() ? Status::Suggested : Status::Unused), title,
            detail + '\n' + displayText(suggestion.reason),
            suggestion.isSure() ? count : RecipeTabs::tr("doubtful · ") + count};
}

} // namespace

RecipeTabs::RecipeTabs(Document &document, MapView &map, AutoMatcher &matcher, QWidget *parent)
    : QTabWidget(parent), m_document(document), m_map(map), m_rules(new RulesPanel(document)),
      m_editor(new YamlEditor(document)), m_fault(new MessageBar(tr("Recipe error"))),
      m_problems(new RowList(tr("Problems"), 2)), m_suggestions(new RowList(tr("Suggestions"), 3)),
      m_remarks(new MessageBar(tr("Auto-match remarks"))), m_textPage(stacked({m_editor, m_fault}, m_editor)),
      m_suggestionsPage(makeSuggestionsPage(matcher))
{
    setAccessibleName(tr("Recipe"));
    setDocumentMode(true);
    setElideMode(Qt::ElideRight);
    tabBar()->setExpanding(true);
    addTab(m_rules, tr("Rules"));
    addTab(new ParamsPanel(document), tr("Params"));
    addTab(m_textPage, tr("YAML"));
    addTab(m_problems, tr("Problems"));
    addTab(m_suggestionsPage, tr("Matches"));
    m_problems->setEmptyText(tr("No problems and no warnings."));

    connect(&document, &Document::mappingChanged, this, &RecipeTabs::showMapping);
    connect(&map, &MapView::currentChanged, this, &RecipeTabs::followSelection);
    connect(m_rules, &RulesPanel::rulePicked, this, &RecipeTabs::revealRule);
    for (const auto &[list, reveal] : {std::pair(m_problems, &RecipeTabs::revealProblem),
                                       std::pair(m_suggestions, &RecipeTabs::revealSuggestion)}) {
        connect(list->selectionModel(), &QItemSelectionModel::selectionChanged, this,
                [this, list = list, reveal = reveal] {
                    if (const std::vector<int> rows = list->selectedRows(); rows.size() == 1)
                        (this->*reveal)(rows.front());
                });
    }
    connect(m_problems, &RowList::doubleClicked, this, [this](const QModelIndex &index) {
        if (const int line = m_document.mapping()->diagnostics[index.row()].line; line > 0) {
            setCurrentWidget(m_textPage);
            m_editor->goToLine(line);
        }
    });
    connect(&document, &Document::opening, this, [this] { m_remarks->setMessage({}); });
    connect(&matcher, &AutoMatcher::finished, this, [this](const QString &remarks) {
        m_remarks->setMessage({Message::Tone::Warning, remarks});
        setVisible(true);
        setCurrentWidget(m_suggestionsPage);
    });
}

QWidget *RecipeTabs::makeSuggestionsPage(AutoMatcher &matcher)
{
    m_suggestions->setSelectionMode(QAbstractItemView::ExtendedSelection);
    m_suggestions->setEmptyText(
        tr("Auto-match lists its suggestions here, with their reasons. Your own links stay, and guide it."));
    const auto onSelected = [this, &matcher](void (AutoMatcher::*act)(const Suggestions &)) {
        return [this, &matcher, act] {
            Suggestions chosen;
            for (const int row : m_suggestions->selectedRows())
                chosen.push_back(m_document.mapping()->suggestions[row]);
            if (!chosen.empty())
                (matcher.*act)(chosen);
        };
    };
    const QList<QAction *> single{
        makeAction(this, tr("Accept"), Qt::Key_Return, onSelected(&AutoMatcher::accept), "accept"),
        makeAction(this, tr("Reject"), QKeySequence::Delete, onSelected(&AutoMatcher::reject), "close")};
    auto *tools = new QWidget;
    auto *layout = new QHBoxLayout(tools);
    layout->setContentsMargins(2, 2, 2, 2);
    layout->setSpacing(0);
    for (QAction *action : {matcher.acceptAllAction(), matcher.acceptSureAction(), matcher.rejectAllAction()})
        layout->addWidget(buttonFor(action, true));
    layout->addStretch();
    for (QAction *action : single) {
        action->setShortcutContext(Qt::WidgetShortcut);
        m_suggestions->addAction(action);
        action->setEnabled(false);
        layout->addWidget(buttonFor(action));
    }
    const auto enable = [this, single] {
        for (QAction *action : single)
            action->setEnabled(m_suggestions->selectionModel()->hasSelection());
    };
    connect(m_suggestions->selectionModel(), &QItemSelectionModel::selectionChanged, this, enable);
    connect(m_suggestions->model(), &QAbstractItemModel::rowsRemoved, this, enable);
    connect(m_suggestions->model(), &QAbstractItemModel::rowsInserted, this, enable);
    m_suggestions->setContextMenuPolicy(Qt::ActionsContextMenu);
    return stacked({tools, m_remarks, m_suggestions}, m_suggestions);
}

void RecipeTabs::showProblems()
{
    setVisible(true);
    setCurrentWidget(m_document.fault() ? m_textPage : m_problems);
}

void RecipeTabs::showRule(int index)
{
    setVisible(true);
    setCurrentWidget(m_rules);
    m_rules->selectRule(index);
}

void RecipeTabs::showMapping()
{
    const MappedPlanPtr mapping = m_document.mapping();
    const auto &fault = m_document.fault();
    if (fault) {
        m_fault->setMessage(
            {Message::Tone::Error,
             asSentence(fault->line > 0 ? tr("Line %1").arg(fault->line) : tr("No plan"), fault->message)});
    } else {
        m_fault->setMessage({});
    }
    tabBar()->setTabTextColor(indexOf(m_textPage), fault ? colorOf(Status::Mismatch) : QColor());
    if (fault && !m_editor->isVisible())
        showProblems();

    const int problems = mapping ? static_cast<int>(mapping->diagnostics.size()) : 0;
    m_problems->setRows(std::min(problems, mostListedProblems + 1),
                        [mapping](int index) { return rowFor(mapping->diagnostics, index); });
    const int suggestions = mapping ? static_cast<int>(mapping->suggestions.size()) : 0;
    const bool allAccepted = suggestions == 0 && m_suggestions->model()->rowCount() > 0;
    m_suggestions->setRows(suggestions,
                           [mapping](int index) { return rowFor(*mapping->suggestions[index]); });
    if (allAccepted && currentWidget() == m_suggestionsPage)
        setCurrentWidget(m_rules);
    setTabVisible(indexOf(m_suggestionsPage), mapping && mapping->hasTarget());
}

void RecipeTabs::followSelection()
{
    const PlannedTensor *planned = m_map.inspectedOutput();
    // A new plan under the same selection must not take the form away from someone who works in it.
    const std::string key = planned ? planned->key + '\n' + std::to_string(planned->rule) : std::string();
    if (std::exchange(m_followedKey, key) == key || !planned || m_isRevealing ||
        m_rules->isAncestorOf(window()->focusWidget()))
        return;
    // The panel hears of a new plan after the map does.
    QMetaObject::invokeMethod(
        this,
        [this] {
            if (const PlannedTensor *current = m_map.inspectedOutput())
                m_rules->selectRule(current->rule);
        },
        Qt::QueuedConnection);
}

void RecipeTabs::revealRule(int index)
{
    const QScopedValueRollback revealing(m_isRevealing, true);
    const auto &tensors = m_document.mapping()->plan.tensors;
    if (const auto first = std::ranges::find(tensors, index, &PlannedTensor::rule); first != tensors.end())
        m_map.reveal(Side::Target, first->key);
}

void RecipeTabs::revealProblem(int index)
{
    const Diagnostic &diagnostic = m_document.mapping()->diagnostics[index];
    m_map.reveal(Side::Source, diagnostic.sourceKey);
    m_map.reveal(Side::Target, diagnostic.key);
}

void RecipeTabs::revealSuggestion(int index)
{
    if (const auto &links = m_document.mapping()->suggestions[index]->links; !links.empty())
        m_map.reveal(Side::Target, links.front().to);
}

} // namespace tensorgraft
