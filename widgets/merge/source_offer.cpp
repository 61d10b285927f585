#include "widgets/merge/source_offer.h"

#include "core/edit/source_edits.h"
#include "widgets/common/actions.h"
#include "widgets/common/plain_text.h"
#include "widgets/common/theme.h"
#include "widgets/document/document.h"
#include "widgets/document/file_name.h"
#include "widgets/merge/edit_or_ask.h"
#include "widgets/merge/number_slider.h"

#include <QBoxLayout>
#include <QKeyEvent>
#include <QLabel>
#include <QPainter>
#include <QPushButton>
#include <QToolButton>

namespace tensorgraft {
namespace {

QString namesOf(const std::vector<PlanSource> &sources)
{
    QStringList names;
    for (const PlanSource &source : sources)
        names << fileNameOf(*source.checkpoint);
    return names.join(", ");
}

} // namespace

SourceOffer::SourceOffer(Document &document, QWidget *parent)
    : QWidget(parent), m_document(document), m_question(plainLabel()),
      m_strengthLabel(plainLabel(tr("Strength"))), m_strength(new NumberSlider(tr("Strength"), false)),
      m_merge(new QPushButton(tr("Merge It"))), m_asTarget(new QPushButton(tr("Open as Target"))),
      m_byItself(new QPushButton(tr("Open by Itself")))
{
    m_question->setAccessibleName(tr("Merge offer"));
    m_question->setWordWrap(true);
    m_question->setMinimumWidth(60);
    m_strength->setFixedWidth(210);
    auto *layout = new QHBoxLayout(this);
    layout->setContentsMargins(12, 6, 6, 6);
    layout->addWidget(m_question, 1);
    layout->addSpacing(12);
    for (QWidget *part :
         std::initializer_list<QWidget *>{m_strengthLabel, m_strength, m_merge, m_asTarget, m_byItself})
        layout->addWidget(part);
    layout->addWidget(buttonFor(makeAction(this, tr("Dismiss the Offer"), {}, [this] { take(); }, "close")));
    hide();

    connect(m_merge, &QPushButton::clicked, this, [this] { add(take(), m_strength->value()); });
    for (const auto &[button, side] :
         {std::pair(m_asTarget, Side::Target), std::pair(m_byItself, Side::Source)}) {
        connect(button, &QPushButton::clicked, this, [this, side = side] {
            emit openRequested({QString::fromStdString(take().at(0).checkpoint->path())}, side);
        });
    }
}

void SourceOffer::offer(const std::vector<PlanSource> &sources, bool areAdapters)
{
    m_offered = sources;
    const bool isOne = sources.size() == 1;
    const QString question = (!areAdapters ? tr("Merge %1 with this model?")
                              : isOne      ? tr("%1 is an adapter. Merge it in?")
                                           : tr("%1 are adapters. Merge them in?"))
                                 .arg(namesOf(sources));
    m_question->setText(question);
    m_merge->setText(isOne ? tr("Merge It") : tr("Merge Them"));
    m_strength->setValue(1);
    m_strength->setVisible(areAdapters);
    m_strengthLabel->setVisible(areAdapters);
    m_asTarget->setVisible(!areAdapters && !areModels(m_document.sources()));
    m_byItself->setVisible(isOne);
    show();
    m_merge->setFocus();
}

std::vector<PlanSource> SourceOffer::take()
{
    hide();
    return std::exchange(m_offered, {});
}

void SourceOffer::add(const std::vector<PlanSource> &sources, double strength)
{
    editOrAsk(
        m_document, *this, tr("Add %1").arg(withoutMnemonics(namesOf(sources))),
        [sources, strength](PlanRequest request, merging::MergeWriter &writer) {
            for (const PlanSource &source : sources)
                request = addSource(std::move(request), source, writer, strength);
            return request;
        },
        [this] { emit added(); });
}

void SourceOffer::paintEvent(QPaintEvent * /*event*/)
{
    QPainter painter(this);
    painter.fillRect(rect(), withAlpha(colorOf(Hue::Blue), 28));
    painter.fillRect(0, 0, 3, height(), colorOf(Hue::Blue));
    painter.fillRect(0, height() - 1, width(), 1, palette().mid());
}

void SourceOffer::keyPressEvent(QKeyEvent *event)
{
    if (event->key() == Qt::Key_Escape)
        take();
    else if (event->key() == Qt::Key_Return || event->key() == Qt::Key_Enter)
        (qobject_cast<QPushButton *>(focusWidget()) ? qobject_cast<QPushButton *>(focusWidget()) : m_merge)
            ->click();
    else
        QWidget::keyPressEvent(event);
}

} // namespace tensorgraft
