#pragma once

#include "core/recipe/recipe.h"

#include <QWidget>

class QCheckBox;
class QVBoxLayout;

namespace tensorgraft {

class OpForm;

/// All of one rule, with a form for each of its ops.
class RuleForm : public QWidget {
    Q_OBJECT

public:
    explicit RuleForm(const Rule &rule, QWidget *parent = nullptr);

    /// As the fields have it. Throws Error for one that cannot be read.
    Rule rule() const;

signals:
    void committed();

private:
    class PatternsEdit;

    void addOp(const OpStep &step);
    QWidget *makeAddOpButton();

    Rule m_rule;
    PatternsEdit *m_from;
    PatternsEdit *m_to;
    /// Null for a rule without a table.
    PatternsEdit *m_rename = nullptr;
    class ValueField *m_when;
    QCheckBox *m_also;
    QCheckBox *m_optional;
    QVBoxLayout *m_opsLayout;
    std::vector<OpForm *> m_ops;
};

/// "from", "drop", "keep" or "init".
QString keywordOf(Rule::Kind kind);

} // namespace tensorgraft
