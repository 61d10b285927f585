#pragma once

#include "core/recipe/recipe.h"

#include <QWidget>

namespace tensorgraft {

class ValueField;

/// A field for each argument that an op states.
class OpForm : public QWidget {
    Q_OBJECT

public:
    explicit OpForm(const OpStep &step, QWidget *parent = nullptr);

    /// Throws Error for a field that cannot be read.
    OpStep step() const;

signals:
    void committed();
    void typed();

private:
    void settlePreset(const std::string &changed);

    OpStep m_step;
    std::vector<std::pair<std::string, ValueField *>> m_fields;
    /// For an op that takes sizes of any name; otherwise null.
    ValueField *m_sizes = nullptr;
};

/// An op's description without its Markdown.
QString describeOp(const std::string &name);

} // namespace tensorgraft
