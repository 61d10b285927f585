#pragma once

#include "core/recipe/recipe.h"
#include "core/tensor/tensor.h"

#include <QDialog>

class QComboBox;
class QDialogButtonBox;
class QLabel;
class QLineEdit;
class QScrollArea;

namespace tensorgraft {

class MessageBar;
class OpForm;

/// Asks for an op and its arguments, and shows the shape that it gives.
class OpDialog : public QDialog {
public:
    /// `inputs` are the first few of the tensors that it is for, and not empty.
    OpDialog(Tensors inputs, const QString &subject, QWidget *parent);

    OpStep step() const;
    /// The keys of the results, for an op that joins or splits; otherwise empty.
    std::vector<std::string> resultKeys() const;

private:
    void showOp();
    void preview();

    Tensors m_inputs;
    QComboBox *m_name;
    QLabel *m_description;
    QScrollArea *m_formArea;
    OpForm *m_form = nullptr;
    QLineEdit *m_keys;
    MessageBar *m_result;
    QDialogButtonBox *m_buttons;
};

} // namespace tensorgraft
