#include "widgets/prove/setup_dialog.h"

#include "core/jobs/model_needs.h"
#include "core/jobs/save.h"
#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/verify/path_button.h"
#include "widgets/verify/python_setting.h"

#include <QDialogButtonBox>
#include <QFileDialog>
#include <QFormLayout>
#include <QLabel>
#include <QLineEdit>
#include <QPushButton>
#include <QToolButton>

namespace tensorgraft {

SetupDialog::SetupDialog(Document &document, const ProofSetup &setup, const SetupQuestions &questions,
                         QWidget *parent)
    : QDialog(parent), m_document(document), m_form(new QFormLayout),
      m_code{new QLineEdit(setup.code[0], this), new QLineEdit(setup.code[1], this)},
      m_python(new QLineEdit(suggestedPython(), this)), m_inputs(new QLineEdit(setup.inputs, this)),
      m_prompt(new QLineEdit(setup.prompt, this)), m_news(new MessageBar(tr("Template")))
{
    setWindowTitle(tr("Running the Models"));
    setAttribute(Qt::WA_DeleteOnClose);
    for (QLineEdit *field : {m_code[0], m_code[1], m_python, m_inputs, m_prompt})
        field->hide();
    for (const Side side : {Side::Source, Side::Target}) {
        if (questions.code[static_cast<std::size_t>(side)])
            addCodeRow(side);
    }
    if (questions.python)
        addRow(tr("Python"), m_python, {pathButtonFor(m_python, tr("Python"), PathKind::File)},
               tr("The interpreter that builds the models. It needs torch and their libraries, and is "
                  "remembered."));
    if (questions.inputs) {
        m_inputs->setPlaceholderText(tr("made from the models"));
        m_prompt->setPlaceholderText(tr("random tokens"));
        addRow(tr("Inputs"), m_inputs, {pathButtonFor(m_inputs, tr("Inputs"), PathKind::File)}, {});
        addRow(tr("Prompt"), m_prompt, {}, tr("A proof holds for inputs of the example's shapes."));
    }

    auto *buttons = new QDialogButtonBox(QDialogButtonBox::Cancel);
    QPushButton *prove = buttons->addButton(tr("Prove"), QDialogButtonBox::AcceptRole);
    prove->setAccessibleName(tr("Run the Models"));
    connect(buttons, &QDialogButtonBox::accepted, this, [this, asksPython = questions.python] {
        if (asksPython)
            rememberPython(m_python->text().trimmed());
        accept();
    });
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    auto *layout = new QVBoxLayout(this);
    layout->addLayout(m_form);
    layout->addWidget(m_news);
    layout->addStretch();
    layout->addWidget(plainLabel(tr("Proving runs this code, so name only what you trust.")));
    layout->addWidget(buttons);
    prove->setDefault(true);
    resize(fontMetrics().averageCharWidth() * 110, 0);
    fitHeight();
}

void SetupDialog::fitHeight()
{
    layout()->activate();
    resize(width(), layout()->totalHeightForWidth(width()));
}

ProofSetup SetupDialog::setup() const
{
    return {{m_code[0]->text(), m_code[1]->text()}, m_inputs->text(), m_prompt->text()};
}

void SetupDialog::addCodeRow(Side side)
{
    const QString label = side == Side::Source ? tr("Source's code") : tr("Target's code");
    const QFileInfo checkpoint(m_document.path(side));
    QLineEdit *field = m_code[static_cast<std::size_t>(side)];
    field->setPlaceholderText(tr("FILE.py:NAME, timm:NAME, torchvision:NAME, a folder or a .pt2 file"));
    auto *write = new QPushButton(tr("Template…"));
    write->setAccessibleName(tr("Template for %1").arg(label));
    write->setToolTip(tr("Write a Python file to fill in"));
    write->setAutoDefault(false);
    connect(write, &QPushButton::clicked, this, [this, side, checkpoint] {
        auto *dialog =
            new QFileDialog(this, tr("Write a Template"), checkpoint.path(), tr("Python files (*.py)"));
        dialog->setAttribute(Qt::WA_DeleteOnClose);
        dialog->setAcceptMode(QFileDialog::AcceptSave);
        dialog->setDefaultSuffix("py");
        dialog->selectFile(checkpoint.baseName() + "_model.py");
        connect(dialog, &QFileDialog::fileSelected, this,
                [this, side](const QString &path) { writeTemplate(side, path); });
        dialog->open();
    });
    addRow(label, field, {pathButtonFor(field, label, PathKind::Model), write},
           tr("The model that runs the weights of %1, unless that brings its own.")
               .arg(displayText(checkpoint.fileName().toStdString())));
}

void SetupDialog::addRow(const QString &label, QLineEdit *field, const QList<QWidget *> &buttons,
                         const QString &help)
{
    field->setAccessibleName(label);
    field->show();
    if (m_form->rowCount() == 0)
        field->setFocus();
    auto *row = new QHBoxLayout;
    row->addWidget(field, 1);
    for (QWidget *button : buttons)
        row->addWidget(button);
    m_form->addRow(plainLabel(label), row);
    if (help.isEmpty())
        return;
    QLabel *note = faintLabel(help);
    note->setWordWrap(true);
    note->setContentsMargins(0, 0, 0, 8);
    m_form->addRow(note);
}

void SetupDialog::writeTemplate(Side side, const QString &path)
{
    const MappedPlanPtr mapping = m_document.mapping();
    if (!mapping || !mapping->hasTarget())
        return;
    m_writer.start(
        // The file dialog has asked about replacing.
        [mapping, side, path, inputs = m_document.inputFiles()](const Context &) {
            const Plan &plan = mapping->plan;
            jobs::saveFile(path.toStdString(),
                           jobs::codeTemplateFor(side == Side::Source ? plan.source : *plan.target), true,
                           inputs);
            return true;
        },
        [this, side, path](const Outcome<bool> &outcome) {
            if (!outcome.value) {
                m_news->setMessage(
                    {Message::Tone::Error, asSentence(tr("Nothing was written"), outcome.error)});
                fitHeight();
                return;
            }
            m_code[static_cast<std::size_t>(side)]->setText(path + ':' + displayText(jobs::templateFunction));
            m_news->setMessage(
                {Message::Tone::Good, tr("Wrote %1. Fill it in with your editor, and then press Prove.")
                                          .arg(displayText(path.toStdString()))});
            fitHeight();
        });
}

} // namespace tensorgraft
