#include "widgets/recipe/rules_panel.h"

#include "core/base/text.h"
#include "core/recipe/edit_recipe.h"
#include "core/recipe/format_recipe.h"
#include "widgets/common/actions.h"
#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/common/row_list.h"
#include "widgets/document/document.h"
#include "widgets/map/status_style.h"
#include "widgets/recipe/rule_form.h"

#include <QBoxLayout>
#include <QMenu>
#include <QScopedValueRollback>
#include <QScrollArea>
#include <QSplitter>
#include <QToolButton>

namespace tensorgraft {
namespace {

/// "layer.{q, k, v}.weight" for keys that share their first and last segments.
std::string abbreviated(const std::vector<std::string> &keys)
{
    if (keys.size() < 2)
        return joinText(keys, "");
    const std::string_view head = groupOf(keys);
    std::string_view tail = keys.front();
    for (const std::string &key : keys) {
        while (!std::string_view(key).substr(head.size()).ends_with(tail))
            tail.remove_prefix(1);
    }
    tail.remove_prefix(std::min(tail.find_first_of("./"), tail.size()));
    std::vector<std::string> middles;
    middles.reserve(keys.size());
    for (const std::string &key : keys)
        middles.push_back(key.substr(head.size(), key.size() - head.size() - tail.size()));
    return std::string(head) + '{' + joinText(middles, ", ") + '}' + std::string(tail);
}

RowList::Row rowFor(const MappedPlan &mapping, const std::vector<bool> &troubled, int index)
{
    const Rule &rule = mapping.request.recipe.rules[index];
    const std::int64_t matches = mapping.plan.matchCounts[index];
    const Status status = troubled[index]                 ? Status::Mismatch
                          : matches == 0                  ? Status::Unused
                          : rule.kind != Rule::Kind::Move ? Status::Ignored
                          : rule.ops.empty()              ? Status::Mapped
                                                          : Status::Transformed;
    const auto [title, detail] = summaryOf(rule);
    return {glyphOf(status), title, detail, QString::number(matches)};
}

} // namespace

std::pair<QString, QString> summaryOf(const Rule &rule)
{
    std::vector<std::string> steps;
    if (!rule.rename.empty())
        steps.push_back(counted(std::ssize(rule.rename), "replacement"));
    for (const OpStep &step : rule.ops)
        steps.push_back(step.name);
    const QString ops = displayText(joinText(steps, ", "));
    const QString from = rule.from.empty() ? "rename" : displayText(abbreviated(rule.from));
    if (rule.kind != Rule::Kind::Move)
        return {from, (keywordOf(rule.kind) + ' ' + ops).trimmed()};
    if (rule.to.empty())
        return {from, ops.isEmpty() ? RulesPanel::tr("keeps its name") : ops};
    return {from, (ops + " → " + displayText(abbreviated(rule.to))).trimmed()};
}

RulesPanel::RulesPanel(Document &document, QWidget *parent)
    : QWidget(parent), m_document(document), m_list(new RowList(tr("Rules"), 1)), m_formArea(new QScrollArea),
      m_error(new MessageBar(tr("Rule error"), this))
{
    m_list->setEmptyText(
        tr("No rules yet. Each link and each edit becomes a rule here, and the first rule that "
           "matches a tensor takes it."));
    m_formArea->setWidgetResizable(true);
    m_formArea->setFrameShape(QFrame::NoFrame);
    m_formArea->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);

    QToolButton *add = buttonFor(makeAction(this, tr("Add Rule"), {}, [] {}, "add"), true);
    auto *kinds = new QMenu(add);
    const QStringList titles{tr("Move or Change Tensors"), tr("Drop from the Source"),
                             tr("Keep from the Target"), tr("Initialise")};
    for (int kind = 0; kind < titles.size(); ++kind)
        kinds->addAction(
            makeAction(this, titles[kind], {}, [this, kind] { addRule(static_cast<Rule::Kind>(kind)); }));
    add->setMenu(kinds);
    add->setPopupMode(QToolButton::InstantPopup);
    const auto remove = [this] {
        const std::size_t index = currentRule();
        editRules(
            tr("Remove Rule"), [index](const Recipe &recipe) { return removeRules(recipe, {index}); }, -1);
    };
    m_ruleActions = {
        makeAction(
            this, tr("Move Rule Up"), Qt::ALT | Qt::Key_Up, [this] { moveCurrent(-1); }, "up"),
        makeAction(
            this, tr("Move Rule Down"), Qt::ALT | Qt::Key_Down, [this] { moveCurrent(1); }, "down"),
        makeAction(this, tr("Remove Rule"), QKeySequence::Delete, remove, "delete")};
    auto *tools = new QHBoxLayout;
    tools->setContentsMargins(2, 2, 2, 2);
    tools->addWidget(add);
    tools->addStretch();
    for (QAction *action : m_ruleActions) {
        action->setShortcutContext(Qt::WidgetShortcut);
        m_list->addAction(action);
        tools->addWidget(buttonFor(action));
        action->setEnabled(false);
    }
    m_list->setContextMenuPolicy(Qt::ActionsContextMenu);

    auto *splitter = new QSplitter(Qt::Vertical);
    splitter->addWidget(m_list);
    splitter->addWidget(m_formArea);
    splitter->setChildrenCollapsible(false);
    splitter->setSizes({10000, 11000});
    m_formArea->hide();
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addLayout(tools);
    layout->addWidget(splitter, 1);
    layout->addWidget(m_error);

    connect(&document, &Document::mappingChanged, this, &RulesPanel::showRules);
    connect(m_list->selectionModel(), &QItemSelectionModel::selectionChanged, this, [this] {
        if (m_isQuiet)
            return;
        showForm();
        if (currentRule() >= 0)
            emit rulePicked(currentRule());
    });
}

int RulesPanel::currentRule() const
{
    const std::vector<int> rows = m_list->selectedRows();
    return rows.empty() ? -1 : rows.front();
}

void RulesPanel::selectRule(int index)
{
    const QScopedValueRollback quiet(m_isQuiet, true);
    m_list->selectRow(index);
    showForm();
}

void RulesPanel::showRules()
{
    m_mapping = m_document.mapping();
    std::vector<bool> troubled(m_mapping ? m_mapping->request.recipe.rules.size() : 0);
    for (int i = 0; m_mapping && i < m_mapping->problems; ++i) {
        if (const int rule = m_mapping->diagnostics[i].rule; rule >= 0)
            troubled[rule] = true;
    }
    const QScopedValueRollback quiet(m_isQuiet, true);
    m_list->setRows(static_cast<int>(troubled.size()),
                    [mapping = m_mapping, troubled](int index) { return rowFor(*mapping, troubled, index); });
    if (m_selectNext >= 0)
        m_list->selectRow(std::exchange(m_selectNext, -1));
    showForm();
    setEnabled(!m_document.fault());
}

void RulesPanel::showForm()
{
    const int index = currentRule();
    for (QAction *action : m_ruleActions)
        action->setEnabled(index >= 0);
    const Rule *rule = index < 0 ? nullptr : &m_mapping->request.recipe.rules[index];
    const std::pair shown{index, rule ? formatRule(*rule) : std::string()};
    if (std::exchange(m_shown, shown) == shown)
        return;
    showRefusal({});
    if (QWidget *old = m_formArea->takeWidget()) {
        old->disconnect(this);
        old->deleteLater();
    }
    m_form = rule ? new RuleForm(*rule) : nullptr;
    m_formArea->setVisible(m_form != nullptr);
    if (!m_form)
        return;
    m_formArea->setWidget(m_form);
    m_list->scrollTo(m_list->currentIndex());
    connect(m_form, &RuleForm::committed, this, &RulesPanel::commitForm);
}

void RulesPanel::commitForm()
{
    try {
        const Rule rule = m_form->rule();
        const std::size_t index = m_shown.first;
        // The form then stays as it is, with its focus, when the new recipe arrives.
        m_shown.second = formatRule(rule);
        editRules(
            tr("Edit Rule"), [index, rule](const Recipe &recipe) { return replaceRule(recipe, index, rule); },
            -1);
    } catch (const Error &error) {
        showRefusal(error.what());
    }
}

void RulesPanel::showRefusal(const QString &cause)
{
    m_error->setMessage(
        {Message::Tone::Error, cause.isEmpty() ? cause : asSentence(tr("Not applied"), cause)});
    emit refusalChanged(!cause.isEmpty());
}

void RulesPanel::addRule(Rule::Kind kind)
{
    const int position = currentRule() >= 0 ? currentRule() + 1 : m_list->model()->rowCount();
    const Rule rule{.kind = kind, .from = {"some.key.<rest...>"}};
    editRules(
        tr("Add Rule"),
        [position, rule](const Recipe &recipe) { return insertRules(recipe, position, {rule}); }, position);
}

void RulesPanel::moveCurrent(int offset)
{
    if (m_document.isBusy()) {
        m_document.whenIdle(*this, [this, offset] { moveCurrent(offset); });
        return;
    }
    const int from = currentRule();
    const int to = from + offset;
    if (from >= 0 && to >= 0 && to < m_list->model()->rowCount())
        editRules(
            tr("Move Rule"), [from, to](const Recipe &recipe) { return moveRule(recipe, from, to); }, to);
}

void RulesPanel::editRules(const QString &title, const std::function<Recipe(const Recipe &)> &edit,
                           int selectAfter)
{
    m_document.edit(
        title,
        [edit, count = m_mapping->request.recipe.rules.size()](const PlanRequest &request) {
            if (request.recipe.rules.size() != count)
                throw Error("the rules changed meanwhile");
            try {
                return edit(request.recipe);
            } catch (const RecipeError &error) {
                throw Error(error.cause());
            }
        },
        [this, selectAfter](const QString &error) {
            m_selectNext = error.isEmpty() ? selectAfter : -1;
            showRefusal(error);
        });
}

} // namespace tensorgraft
