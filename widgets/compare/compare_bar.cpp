#include "widgets/compare/compare_bar.h"

#include "core/base/amount.h"
#include "widgets/common/plain_text.h"
#include "widgets/common/search_field.h"
#include "widgets/compare/comparison.h"
#include "widgets/plots/elided_label.h"
#include "widgets/plots/export.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QLineEdit>
#include <QPushButton>

namespace tensorgraft {

CompareBar::CompareBar(Comparison *comparison, QWidget *parent)
    : QWidget(parent), m_comparison(comparison), m_filterBox(new QWidget(this)), m_search(new SearchField),
      m_differencesOnly(new QCheckBox(tr("&Differences only"))), m_verdict(boldLabel({})),
      m_summary(new ElidedLabel(ElidedLabel::Look::Title)),
      m_progress(new ProgressMeter(tr("Progress of the comparison"))), m_stopOrResume(new QPushButton),
      m_export(new QPushButton(tr("Export CSV…"))), m_trouble(new ElidedLabel(ElidedLabel::Look::Plain))
{
    m_search->setPlaceholderText(tr("Search keys"));
    m_search->setAccessibleName(m_search->placeholderText());
    m_search->setFixedWidth(fontMetrics().averageCharWidth() * 30);
    m_progress->setFixedWidth(110);
    m_summary->setObjectName("summary");
    m_summary->setContentsMargins(0, 0, 8, 0);
    m_verdict->setAccessibleName(tr("Verdict"));
    m_trouble->setObjectName("trouble");
    m_stopOrResume->setObjectName("stopOrResume");

    auto *filters = new QHBoxLayout(m_filterBox);
    filters->setContentsMargins(0, 0, 0, 2);
    filters->addWidget(m_differencesOnly);
    filters->addWidget(m_search);

    auto *row = new QHBoxLayout;
    row->addWidget(m_verdict);
    row->addWidget(m_summary, 1);
    row->addWidget(m_progress);
    row->addWidget(m_stopOrResume);
    for (const auto &[name, value] : {std::pair{"atol", &Tolerance::atol}, {"rtol", &Tolerance::rtol}}) {
        row->addWidget(plainLabel(name));
        row->addWidget(makeToleranceField(name, value));
    }
    row->addWidget(m_export);
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->addLayout(row);
    layout->addWidget(m_trouble);

    const auto announceFilter = [this] {
        emit filterChanged(m_differencesOnly->isChecked(), m_search->text());
    };
    connect(m_search, &SearchField::changed, this, announceFilter);
    connect(m_search, &SearchField::left, this, &CompareBar::searchLeft);
    connect(m_differencesOnly, &QCheckBox::clicked, this, announceFilter);

    connect(m_stopOrResume, &QPushButton::clicked, this, [this] {
        if (m_comparison->isRunning())
            m_comparison->stop();
        else
            emit restartRequested();
    });
    connect(m_export, &QPushButton::clicked, this,
            [this] { exportFile(this, "diff.csv", m_comparison->csv()); });
    connect(comparison, &Comparison::progressed, m_progress, &ProgressMeter::setProgress);
    connect(comparison, &Comparison::reset, this, [this] { m_progress->setValue(0); });
    connect(comparison, &Comparison::pairsCompared, this, &CompareBar::updateState);
    connect(comparison, &Comparison::stateChanged, this, &CompareBar::updateState);
    updateState();
}

QLineEdit *CompareBar::makeToleranceField(const QString &name, double Tolerance::*value)
{
    auto *field = new QLineEdit("0");
    field->setObjectName(name);
    field->setAccessibleName(name);
    field->setToolTip(tr("Elements are close when |a − b| ≤ atol + rtol × |b|"));
    field->setFixedWidth(fontMetrics().horizontalAdvance("0.00001") + 14);
    connect(field, &QLineEdit::editingFinished, this, [this, field, value] {
        const std::optional<double> typed = parseAmount(field->text().toStdString());
        if (typed && std::exchange(m_tolerance.*value, *typed) != *typed)
            emit restartRequested();
        field->setText(QString::number(m_tolerance.*value));
    });
    return field;
}

void CompareBar::updateState()
{
    const auto &files = m_comparison->files();
    const bool isRunning = m_comparison->isRunning();
    const std::int64_t left = files ? std::ssize(files->pairs) - m_comparison->summaryOf(0).total() : 0;
    QStringList summary;
    if (files && (left == 0 || m_comparison->summaryOf(0).total() > 0))
        summary << QString::fromStdString(m_comparison->summaryOf(0).describe());
    if (left > 0)
        summary << tr("%1 not compared yet").arg(left);
    const std::optional<bool> agrees = isRunning ? std::nullopt : m_comparison->agrees();
    m_verdict->setText(!agrees ? QString() : *agrees ? tr("They agree:") : tr("They do not agree:"));
    m_verdict->setVisible(agrees.has_value());
    m_summary->setText(summary.join(", "));
    m_progress->setVisible(isRunning);
    m_stopOrResume->setVisible(isRunning || !files || left > 0);
    m_stopOrResume->setText(isRunning ? tr("Stop") : tr("Compare"));
    m_export->setEnabled(files && !isRunning);

    m_trouble->setText(m_comparison->trouble());
    m_trouble->setVisible(!m_comparison->trouble().isEmpty());
}

} // namespace tensorgraft
