#include "widgets/recipe/rule_form.h"

#include "core/base/text.h"
#include "core/ops/op.h"
#include "widgets/common/actions.h"
#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/recipe/op_form.h"
#include "widgets/recipe/value_field.h"

#include <QCheckBox>
#include <QFormLayout>
#include <QLabel>
#include <QMenu>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QToolButton>

namespace tensorgraft {

namespace {

using Table = decltype(Rule::rename);

std::vector<std::string> linesOf(const Table &table)
{
    std::vector<std::string> lines;
    for (const auto &[before, after] : table)
        lines.push_back(before + " -> " + after);
    return lines;
}

Table tableOf(const std::vector<std::string> &lines)
{
    Table table;
    for (const std::string_view line : lines) {
        const std::size_t arrow = line.find("->");
        if (arrow == std::string_view::npos)
            throw Error("'" + std::string(line) + "' is no entry of a table; write it as old -> new");
        table.emplace_back(trimmed(line.substr(0, arrow)), trimmed(line.substr(arrow + 2)));
    }
    return table;
}

} // namespace

/// One pattern a line. Enter commits, and Shift+Enter starts a line.
class RuleForm::PatternsEdit : public QPlainTextEdit {
public:
    PatternsEdit(const QString &name, const std::vector<std::string> &patterns, RuleForm &form)
        : m_patterns(patterns), m_form(form)
    {
        setAccessibleName(name);
        setToolTip(tr("One pattern a line; Shift+Enter starts another"));
        setTabChangesFocus(true);
        setWordWrapMode(QTextOption::WrapAnywhere);
        document()->setDocumentMargin(3);
        setPlainText(QString::fromStdString(joinText(patterns, "\n")));
        document()->setModified(false);
        const auto fit = [this](const QSizeF &lines) {
            setFixedHeight(std::clamp(static_cast<int>(lines.height()), 1, 8) * fontMetrics().lineSpacing() +
                           11);
        };
        connect(document()->documentLayout(), &QAbstractTextDocumentLayout::documentSizeChanged, this, fit);
        fit({0, static_cast<double>(patterns.size())});
    }

    const std::vector<std::string> &patterns() const { return m_patterns; }

protected:
    void keyPressEvent(QKeyEvent *event) override
    {
        if (event->key() != Qt::Key_Return && event->key() != Qt::Key_Enter)
            QPlainTextEdit::keyPressEvent(event);
        else if (event->modifiers() & Qt::ShiftModifier)
            insertPlainText("\n");
        else
            commit();
    }

    void focusOutEvent(QFocusEvent *event) override
    {
        QPlainTextEdit::focusOutEvent(event);
        commit();
    }

private:
    void commit()
    {
        if (!document()->isModified())
            return;
        document()->setModified(false);
        m_patterns = splitText(toPlainText().toStdString(), '\n');
        std::erase(m_patterns, "");
        emit m_form.committed();
    }

    std::vector<std::string> m_patterns;
    RuleForm &m_form;
};

QString keywordOf(Rule::Kind kind)
{
    return QStringList{"from", "drop", "keep", "init"}[static_cast<int>(kind)];
}

RuleForm::RuleForm(const Rule &rule, QWidget *parent)
    : QWidget(parent), m_rule(rule), m_from(new PatternsEdit(keywordOf(rule.kind), rule.from, *this)),
      m_to(new PatternsEdit("to", rule.to, *this)),
      m_when(new ValueField("when", rule.when, {}, true, "always")), m_also(new QCheckBox("also")),
      m_optional(new QCheckBox("optional")), m_opsLayout(new QVBoxLayout)
{
    m_to->setPlaceholderText(tr("the same name"));
    m_also->setChecked(rule.also);
    m_also->setToolTip(tr("Leave the tensors for later rules too"));
    m_optional->setChecked(rule.optional);
    m_optional->setToolTip(tr("It may match nothing, and skips keys that the target lacks"));
    connect(m_when, &ValueField::committed, this, &RuleForm::committed);
    auto *flags = new QHBoxLayout;
    for (QCheckBox *flag : {m_also, m_optional}) {
        connect(flag, &QCheckBox::clicked, this, &RuleForm::committed);
        flags->addWidget(flag);
    }
    flags->addStretch();
    if (rule.kind != Rule::Kind::Drop)
        flags->addWidget(makeAddOpButton());

    auto *fields = new QFormLayout;
    fields->setVerticalSpacing(3);
    fields->addRow(keywordOf(rule.kind), m_from);
    if (rule.kind == Rule::Kind::Move) {
        fields->addRow("to", m_to);
        if (!rule.rename.empty()) {
            m_from->setPlaceholderText(tr("every key that the table changes"));
            m_rename = new PatternsEdit("rename", linesOf(rule.rename), *this);
            m_rename->setToolTip(tr("One entry a line, as old -> new; Shift+Enter starts another"));
            fields->addRow("rename", m_rename);
        }
    } else {
        m_to->setParent(this);
        m_to->hide();
        m_also->hide();
    }
    fields->addRow("when", m_when);
    fields->addRow(QString(), flags);
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins(8, 8, 8, 8);
    if (!rule.doubt.empty()) {
        auto *doubt = new MessageBar(tr("Doubt"));
        const auto settle = [this, doubt] {
            m_rule.doubt.clear();
            doubt->hide();
            emit committed();
        };
        doubt->setMessage({Message::Tone::Warning,
                           asSentence(tr("In doubt"), QString::fromStdString(rule.doubt)),
                           {{tr("It Is Right"), settle}}});
        layout->addWidget(doubt);
    }
    layout->addLayout(fields);
    layout->addLayout(m_opsLayout);
    layout->addStretch(1);
    for (const OpStep &step : rule.ops)
        addOp(step);
}

QWidget *RuleForm::makeAddOpButton()
{
    auto *button = new QPushButton(tr("Add Op"));
    auto *menu = new QMenu(button);
    button->setMenu(menu);
    connect(menu, &QMenu::aboutToShow, this, [this, menu] {
        if (!menu->isEmpty())
            return;
        QList<QMenu *> groups;
        for (const QString &title : {tr("Move Elements"), tr("Make Values"), tr("Adapt"), tr("Arithmetic")}) {
            groups << menu->addMenu(title);
            groups.back()->setToolTipsVisible(true);
        }
        for (const Op &op : allOps()) {
            const std::string name(op.name);
            QAction *action = makeAction(menu, displayText(name), {}, [this, name] {
                addOp({name});
                m_ops.back()->nextInFocusChain()->setFocus();
                emit committed();
            });
            action->setToolTip(plainToolTip(describeOp(name)));
            groups[static_cast<int>(op.group)]->addAction(action);
        }
    });
    return button;
}

void RuleForm::addOp(const OpStep &step)
{
    auto *box = new QWidget;
    auto *form = new OpForm(step);
    QLabel *title = boldLabel(displayText(step.when.empty() ? step.name : step.name + " when " + step.when));

    title->setToolTip(plainToolTip(describeOp(step.name)));
    title->setMinimumWidth(40);
    const auto moveUp = [this, box, form] {
        const auto place = std::ranges::find(m_ops, form);
        if (place == m_ops.begin())
            return;
        std::iter_swap(place, place - 1);
        m_opsLayout->removeWidget(box);
        m_opsLayout->insertWidget(static_cast<int>(place - m_ops.begin()) - 1, box);
        emit committed();
    };
    const auto remove = [this, box, form] {
        std::erase(m_ops, form);
        box->deleteLater();
        emit committed();
    };

    auto *head = new QHBoxLayout;
    head->addWidget(title, 1);
    head->addWidget(buttonFor(makeAction(box, tr("Run Earlier"), {}, moveUp, "up")));
    head->addWidget(buttonFor(makeAction(box, tr("Remove Op"), {}, remove, "close")));
    auto *layout = new QVBoxLayout(box);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addLayout(head);
    layout->addWidget(form);
    m_opsLayout->addWidget(box);
    m_ops.push_back(form);
    connect(form, &OpForm::committed, this, &RuleForm::committed);
}

Rule RuleForm::rule() const
{
    Rule rule = m_rule;
    rule.from = m_from->patterns();
    rule.to = m_to->patterns();
    if (m_rename && m_rename->patterns() != linesOf(m_rule.rename))
        rule.rename = tableOf(m_rename->patterns());
    const Value when = m_when->value();
    rule.when = when.isNull() ? std::string() : when.asText();
    rule.also = m_also->isChecked();
    rule.optional = m_optional->isChecked();
    rule.ops.clear();
    for (const OpForm *form : m_ops)
        rule.ops.push_back(form->step());
    return rule;
}

} // namespace tensorgraft
