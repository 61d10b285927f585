#include "widgets/prove/doubt_view.h"

#include "core/edit/decisions.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/map/key_view.h"
#include "widgets/map/map_view.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QLabel>
#include <QPushButton>

namespace tensorgraft {
namespace {

/// The target's key that the selection stands for; empty for none.
std::string targetKeyOf(const MapView &map)
{
    const KeyModel &model = map.activeView().keys();
    const int id = map.inspectedId();
    if (id == 0 || !model.mapping()->hasTarget())
        return {};
    if (model.side() == Side::Target)
        return model.tree()[id].key;
    const auto links = model.mapped().linksOf(id);
    return links.empty() ? std::string() : model.mapping()->tree(Side::Target)[links.front().other].key;
}

/// It is still open, or was accepted with its doubt standing.
std::shared_ptr<const Suggestion> doubtfulFor(const std::string &key, const Document &document)
{
    const MappedPlan &mapping = *document.mapping();
    const PlannedTensor *planned = mapping.plan.find(key);
    const Rule *rule = planned && planned->rule >= 0 ? &mapping.request.recipe.rules[planned->rule] : nullptr;
    const bool isAccepted = rule && !rule->doubt.empty();
    for (const auto &suggestion : isAccepted ? document.suggestions() : mapping.suggestions) {
        if (!suggestion->isSure() && std::ranges::count(suggestion->links, key, &FoundLink::to) > 0 &&
            (!isAccepted || identityOf(*rule) == identityOf(suggestion->rule)))
            return suggestion;
    }
    return nullptr;
}

} // namespace

DoubtView::DoubtView(Document &document, MapView &map)
    : m_document(document), m_map(map), m_choice(new QComboBox)
{
    m_choice->setAccessibleName(tr("Alternatives"));
    m_choice->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    auto *take = new QPushButton(tr("Accept This"));
    take->setToolTip(tr("Put it into the recipe, and settle the doubt"));
    header().addWidget(boldLabel(tr("In doubt")));
    header().addWidget(m_choice, 1);
    header().addWidget(take);
    connect(take, &QPushButton::clicked, this, &DoubtView::accept);
    connect(m_choice, &QComboBox::activated, this, &DoubtView::showReading);
    connect(&map, &MapView::currentChanged, this, &DoubtView::follow);
}

void DoubtView::follow()
{
    const MappedPlanPtr mapping = m_document.mapping();
    const std::string key = mapping ? targetKeyOf(m_map) : std::string();
    const SuggestionPtr suggestion = key.empty() ? nullptr : doubtfulFor(key, m_document);
    if (suggestion == m_suggestion && (!suggestion || key == m_key))
        return;
    m_suggestion = suggestion;
    m_key = key;
    m_readings.clear();
    m_reader.cancel();
    if (!suggestion) {
        display({});
        return;
    }
    m_reader.start(
        [mapping, suggestion, key](const Context &context) {
            return jobs::readingsOf(mapping->request, *suggestion, key, context);
        },
        [this](const Outcome<std::vector<jobs::Reading>> &outcome) {
            m_readings = outcome.value.value_or(std::vector<jobs::Reading>());
            m_choice->clear();
            for (const jobs::Reading &reading : m_readings)
                m_choice->addItem(
                    !reading.change.empty()
                        ? tr("Instead, %1").arg(displayText(reading.change))
                        : tr("As suggested (%1)").arg(countOf(std::ssize(m_readings) - 1, "alternative")));
            showReading();
        });
}

void DoubtView::showReading()
{
    if (m_readings.empty()) {
        display({});
        return;
    }
    const jobs::Reading &chosen = m_readings[m_choice->currentIndex()];
    std::vector<Shown> tensors;
    if (chosen.source)
        tensors.push_back({tr("Source: %1").arg(displayText(chosen.sourceKey)), chosen.source});
    if (const jobs::Reading &first = m_readings.front(); first.change.empty())
        tensors.push_back({tr("Suggested: %1").arg(displayText(first.key)), first.tensor});
    if (!chosen.change.empty())
        tensors.push_back({tr("Alternative: %1").arg(displayText(chosen.key)), chosen.tensor});
    display(tensors, displayText(m_key), m_document.device());
}

void DoubtView::accept()
{
    if (m_readings.empty())
        return;
    m_document.edit(tr("Settle a Doubt"),
                    [suggestion = m_suggestion,
                     reading = m_readings[m_choice->currentIndex()]](const PlanRequest &request) {
                        return jobs::acceptReading(request, *suggestion, reading);
                    });
}

} // namespace tensorgraft
