#pragma once

#include "widgets/document/mapped_plan.h"

#include <QWidget>

class QScrollArea;

namespace tensorgraft {

class Document;
class MessageBar;
class RowList;
class RuleForm;

/// The recipe's rules in their order, and a form for the selected one.
class RulesPanel : public QWidget {
    Q_OBJECT

public:
    explicit RulesPanel(Document &document, QWidget *parent = nullptr);

    /// Emits nothing.
    void selectRule(int index);

signals:
    void rulePicked(int index);
    /// Whether the form shows what the recipe has not taken.
    void refusalChanged(bool isRefused);

private:
    void showRules();
    void showForm();
    int currentRule() const;
    void commitForm();
    void showRefusal(const QString &cause);
    void addRule(Rule::Kind kind);
    void moveCurrent(int offset);
    /// For edits by index, which are refused once the rules have moved.
    void editRules(const QString &title, const std::function<Recipe(const Recipe &)> &edit, int selectAfter);

    Document &m_document;
    MappedPlanPtr m_mapping;
    RowList *m_list;
    QScrollArea *m_formArea;
    RuleForm *m_form = nullptr;
    MessageBar *m_error;
    QList<QAction *> m_ruleActions;
    /// The index and the text of the rule that the form stands for.
    std::pair<int, std::string> m_shown{-1, {}};
    int m_selectNext = -1;
    bool m_isQuiet = false;
};

/// "a.<i> → b.<i>" as two lines: what a rule takes, and what it does.
std::pair<QString, QString> summaryOf(const Rule &rule);

} // namespace tensorgraft
