#pragma once

#include "widgets/document/mapped_plan.h"
#include "widgets/jobs/job_runner.h"

#include <QDialog>

class QFormLayout;
class QLineEdit;

namespace tensorgraft {

class Document;
class MessageBar;

/// What a proof needs besides the open files, as it was typed.
struct ProofSetup {
    /// For each side, the model that runs it; empty for a file that is one.
    std::array<QString, 2> code;
    QString inputs;
    QString prompt;
};

/// Which fields are asked for.
struct SetupQuestions {
    std::array<bool, 2> code{true, true};
    bool python = true;
    bool inputs = true;
};

/// Accepting it remembers the interpreter.
class SetupDialog : public QDialog {
public:
    SetupDialog(Document &document, const ProofSetup &setup, const SetupQuestions &questions,
                QWidget *parent);

    ProofSetup setup() const;

private:
    void addCodeRow(Side side);
    void addRow(const QString &label, QLineEdit *field, const QList<QWidget *> &buttons, const QString &help);
    void fitHeight();
    void writeTemplate(Side side, const QString &path);

    Document &m_document;
    QFormLayout *m_form;
    std::array<QLineEdit *, 2> m_code{};
    QLineEdit *m_python;
    QLineEdit *m_inputs;
    QLineEdit *m_prompt;
    MessageBar *m_news;
    JobRunner m_writer;
};

} // namespace tensorgraft
