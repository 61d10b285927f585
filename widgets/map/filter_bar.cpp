#include "widgets/map/filter_bar.h"

#include "widgets/common/actions.h"
#include "widgets/common/search_field.h"
#include "widgets/map/status_style.h"

#include <QHBoxLayout>
#include <QLocale>
#include <QToolButton>

namespace tensorgraft {

FilterBar::FilterBar(QWidget *parent)
    : QWidget(parent), m_search(new SearchField),
      m_fold(makeAction(
          this, tr("&Fold Identical Layers"), Qt::CTRL | Qt::Key_J, [this] { emit changed(); }, "fold"))
{
    m_fold->setCheckable(true);
    m_search->setAccessibleName(tr("Search"));
    m_search->setPlaceholderText(tr("Name, dtype or size"));
    m_search->setMinimumWidth(110);
    m_search->setMaximumWidth(300);
    connect(m_search, &SearchField::changed, this, &FilterBar::changed);
    connect(m_search, &SearchField::left, this, &FilterBar::searchLeft);

    auto *layout = new QHBoxLayout(this);
    layout->setContentsMargins(13, 4, 13, 2);
    layout->setSpacing(2);
    layout->addWidget(m_search, 3);
    layout->addSpacing(6);
    using enum Status;
    const std::pair<Status, QString> switches[] = {
        {Mapped, tr("Tensors that are copied as they are")},
        {Transformed, tr("Tensors that are made by ops, or cast")},
        {Suggested, tr("Links that auto-match suggests")},
        {Missing, tr("Target tensors that nothing fills")},
        {Unused, tr("Source tensors that reach no output")},
        {Mismatch, tr("Links with a problem")},
        {Ignored, tr("Dropped from the source, or kept or initialised in the target")}};
    for (const auto &[status, explanation] : switches) {
        auto *button = new QToolButton;
        button->setAccessibleName(nameOf(status));
        button->setToolTip(explanation);
        button->setIcon(glyphOf(status));
        button->setIconSize({14, 14});
        button->setToolButtonStyle(Qt::ToolButtonTextBesideIcon);
        button->setAutoRaise(true);
        button->setCheckable(true);
        button->setMinimumWidth(48);
        connect(button, &QToolButton::clicked, this, &FilterBar::changed);
        layout->addWidget(button);
        m_switches.emplace_back(status, button);
    }
    layout->addStretch(1);
    layout->addWidget(buttonFor(m_fold));
}

KeyFilter FilterBar::filter() const
{
    KeyFilter filter{.search = m_search->text().trimmed().toStdString(), .foldsLayers = m_fold->isChecked()};
    for (const auto &[status, button] : m_switches)
        filter.statuses[static_cast<std::size_t>(status)] = button->isChecked();
    return filter;
}

void FilterBar::showCounts(const MappedPlan &mapping)
{
    for (const auto &[status, button] : m_switches) {
        const int inSource = mapping.side(Side::Source).totals[static_cast<std::size_t>(status)];
        const int inTarget = mapping.side(Side::Target).totals[static_cast<std::size_t>(status)];
        const int count = status == Status::Ignored ? inSource + inTarget
                          : inTarget > 0            ? inTarget
                                                    : inSource;
        button->setText(QLocale(QLocale::English).toString(count) + ' ' + nameOf(status));
        button->setVisible(count > 0 || button->isChecked());
    }
}

void FilterBar::clear()
{
    m_search->clear();
    for (const auto &[status, button] : m_switches)
        button->setChecked(false);
    emit changed();
}

void FilterBar::focusSearch()
{
    m_search->setFocus();
    m_search->selectAll();
}

} // namespace tensorgraft
