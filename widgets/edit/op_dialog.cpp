#include "widgets/edit/op_dialog.h"

#include "core/base/text.h"
#include "core/ops/op.h"
#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/recipe/op_form.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QDialogButtonBox>
#include <QLabel>
#include <QLineEdit>
#include <QPushButton>
#include <QScrollArea>

namespace tensorgraft {
namespace {

std::string describeAll(const Tensors &tensors)
{
    std::vector<std::string> texts;
    for (const TensorPtr &tensor : tensors)
        texts.push_back(describe(*tensor));
    return listSome(texts);
}

} // namespace

OpDialog::OpDialog(Tensors inputs, const QString &subject, QWidget *parent)
    : QDialog(parent), m_inputs(std::move(inputs)), m_name(new QComboBox), m_description(faintLabel()),
      m_formArea(new QScrollArea), m_keys(new QLineEdit), m_result(new MessageBar(tr("Op result"))),
      m_buttons(new QDialogButtonBox(QDialogButtonBox::Ok | QDialogButtonBox::Cancel))
{
    setWindowTitle(tr("Apply an Op"));
    resize(520, 480);
    m_name->setAccessibleName(tr("Op"));
    for (const Op &op : allOps())
        m_name->addItem(displayText(op.name));
    m_name->setCurrentText("permute");
    m_description->setWordWrap(true);

    m_formArea->setWidgetResizable(true);
    m_formArea->setFrameShape(QFrame::NoFrame);
    m_formArea->setFocusPolicy(Qt::NoFocus);
    m_keys->setAccessibleName(tr("Result keys"));
    m_keys->setPlaceholderText(tr("The key of each result, with commas between them"));
    m_result->reserveLines(2);
    m_buttons->button(QDialogButtonBox::Ok)->setText(tr("Apply"));
    QLabel *heading = plainLabel(subject);
    heading->setMinimumWidth(100);
    auto *layout = new QVBoxLayout(this);
    for (QWidget *widget :
         QList<QWidget *>{heading, m_name, m_description, m_formArea, m_keys, m_result, m_buttons})
        layout->addWidget(widget, widget == m_formArea ? 1 : 0);

    connect(m_name, &QComboBox::currentIndexChanged, this, &OpDialog::showOp);
    connect(m_keys, &QLineEdit::textChanged, this, &OpDialog::preview);
    connect(m_buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(m_buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    showOp();
}

OpStep OpDialog::step() const
{
    return m_form->step();
}

std::vector<std::string> OpDialog::resultKeys() const
{
    std::vector<std::string> keys;
    for (const QString &key : m_keys->text().split(',')) {
        if (!m_keys->isHidden() && !key.trimmed().isEmpty())
            keys.push_back(key.trimmed().toStdString());
    }
    return keys;
}

void OpDialog::showOp()
{
    const std::string name = m_name->currentText().toStdString();
    m_description->setText(describeOp(name));
    m_form = new OpForm({name});
    m_formArea->setWidget(m_form);
    QWidget *previous = m_name;
    for (QWidget *field : m_form->findChildren<QWidget *>()) {
        if (!field->accessibleName().isEmpty())
            setTabOrder(std::exchange(previous, field), field);
    }
    m_keys->setVisible(findOp(name).arity != Op::Arity::Each);
    connect(m_form, &OpForm::typed, this, &OpDialog::preview);
    connect(m_form, &OpForm::committed, this, &OpDialog::preview);
    preview();
}

void OpDialog::preview()
{
    bool works = false;
    try {
        const OpStep chosen = step();
        const Op &op = findOp(chosen.name);
        const std::size_t keys = resultKeys().size();
        if (op.arity != Op::Arity::Each && keys == 0)
            throw Error("name the results");
        // Applying an op only makes lazy tensors.
        const OpCall call{
            .inputs = op.arity == Op::Arity::Join ? m_inputs : Tensors{m_inputs.front()},
            .arguments = op.completeArguments(chosen.arguments.isNull() ? Value::Map() : chosen.arguments),
            .outputCount = op.arity == Op::Arity::Split ? keys : 1,
            .tell = [](const Diagnostic &) {}};
        m_result->setMessage({Message::Tone::Good,
                              displayText(describeAll(call.inputs) + " → " + describeAll(op.apply(call)))});
        works = true;
    } catch (const Error &error) {
        m_result->setMessage({Message::Tone::Warning, asSentence(tr("Not yet"), error.what())});
    }
    m_buttons->button(QDialogButtonBox::Ok)->setEnabled(works);
}

} // namespace tensorgraft
