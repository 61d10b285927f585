#include "widgets/merge/merge_preview.h"

#include "core/diff/difference.h"
#include "core/jobs/parts.h"
#include "core/stats/plane.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/plots/heatmap_row.h"

#include <QBoxLayout>
#include <QLabel>

namespace tensorgraft {
namespace {

/// The figure is to follow a drag, so a larger tensor is measured in evenly spread stretches.
constexpr std::int64_t mostMeasured = 1 << 24;
constexpr std::int64_t stretch = 1 << 20;
/// A plan that comes sooner than this is waited for.
constexpr int lagMs = 40;

double distanceOf(const Tensor &merged, const Tensor &source, const Context &context)
{
    const std::int64_t count = merged.count();
    const std::int64_t step = count <= mostMeasured ? stretch : count / (mostMeasured / stretch);
    Difference total;
    for (std::int64_t first = 0; first < count; first += step) {
        context.throwIfStopped();
        total += differenceOf(merged, source, first, std::min(stretch, count - first), 0, context);
    }
    return total.relativeL2();
}

} // namespace

MergePreview::MergePreview(QWidget *parent) : QWidget(parent), m_picture(new HeatmapRow), m_text(plainLabel())
{
    m_text->setAccessibleName(tr("Merge preview"));
    m_text->setToolTip(tr("The norm of the difference, over that of the source's tensor"));
    m_text->setWordWrap(true);
    m_text->setAlignment(Qt::AlignCenter);
    m_text->setMinimumWidth(200);
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins(12, 6, 6, 6);
    layout->addWidget(m_picture, 1);
    layout->addWidget(m_text);
}

MergePreview::Subject MergePreview::subjectOf(const MappedPlan &mapping, const PlannedTensor &planned,
                                              const std::string &device)
{
    const KeyTree &tree = mapping.tree(Side::Source);
    const bool hasModels = !mapping.request.sources.front().prefix.empty();
    Subject subject{.key = planned.key, .merged = planned.tensor, .device = device, .making = {planned.key}};
    for (const std::string &key : planned.sources) {
        const int id = tree.findLeaf(key);
        if (id < 0 || (tree[id].weight && !tree[id].isBulk))
            continue;
        const KeyNode &node = tree[id];
        // Of a weight with an adapter, the base is the bulk. A quantised one counts by its values.
        const TensorPtr tensor =
            node.weight && node.weight->kind != Composite::Kind::Merged ? node.weight->value : node.tensor;
        if (tensor && tensor->shape() == planned.tensor->shape())
            subject.ingredients.push_back(
                {hasModels ? displayText(key.substr(0, key.find('/'))) : tr("the base"), tensor});
        if (tensor && hasModels)
            subject.making.sources.emplace_back(node.weight ? node.weightKey : key, tensor);
    }
    return subject;
}

void MergePreview::display(const MappedPlan &mapping, const PlannedTensor *planned, const std::string &device)
{
    const TensorPtr merged = planned ? planned->tensor : nullptr;
    if (merged && merged == m_subject.merged && device == m_subject.device)
        return;
    m_remaker.cancel();
    m_subject = merged ? subjectOf(mapping, *planned, device) : Subject();
    refresh();
}

void MergePreview::runAheadOf(const Document &document)
{
    m_lag.setSingleShot(true);
    connect(&document, &Document::textChanged, this, [this] { m_lag.start(lagMs); });
    connect(&m_lag, &QTimer::timeout, this, [this, &document] { remake(document); });
    connect(&document, &Document::mappingChanged, this, [this] {
        m_lag.stop();
        m_remaker.cancel();
    });
}

void MergePreview::remake(const Document &document)
{
    if (!isVisible() || m_subject.making.sources.empty() || !document.mapping() ||
        !std::ranges::equal(document.sources(), document.mapping()->request.sources, {},
                            &PlanSource::checkpoint, &PlanSource::checkpoint))
        return;
    m_remaker.start([making = m_subject.making, text = document.text()](
                        const Context &context) { return jobs::remade(making, text, context); },
                    [this](const Outcome<TensorPtr> &outcome) {
                        // Anything else is for the plan to show.
                        const TensorPtr merged = outcome.value.value_or(nullptr);
                        if (!merged || merged->shape() != m_subject.merged->shape())
                            return;
                        m_subject.merged = merged;
                        refresh();
                    });
}

void MergePreview::showEvent(QShowEvent * /*event*/)
{
    refresh();
}

void MergePreview::refresh()
{
    m_measurer.cancel();
    const bool isUntouched =
        m_subject.ingredients.size() == 1 && m_subject.ingredients[0].tensor == m_subject.merged;
    const bool hasChange = !m_subject.ingredients.empty() && !isUntouched;
    m_picture->setVisible(hasChange);
    if (!hasChange || !isVisible()) {
        m_picture->display({}, {});
        m_text->setText(!m_subject.merged ? tr("Select a tensor to see what the merge does to it.")
                        : isUntouched     ? tr("The merge leaves this tensor as it is.")
                                          : tr("No source has this tensor in the same shape."));
        return;
    }
    const Ingredient &first = m_subject.ingredients.front();
    const auto change = [merged = m_subject.merged, source = first.tensor](const Context &) {
        requireValues(*merged);
        requireValues(*source);
        return Surface{.values = asMatrix(subtracted(merged, source)), .scale = Surface::Scale::Difference};
    };
    m_picture->display({{tr("Change from %1").arg(first.name), change, m_subject.device}},
                       displayText(m_subject.key));
    m_measurer.start(
        [subject = m_subject](Context context) {
            context.device = subject.device;
            requireValues(*subject.merged);
            QStringList parts;
            for (const auto &[name, tensor] : subject.ingredients) {
                requireValues(*tensor);
                parts << tr("%1% from %2")
                             .arg(numberText(100 * distanceOf(*subject.merged, *tensor, context), 3), name);
            }
            return (subject.merged->count() > mostMeasured ? tr("Differs by about %1") : tr("Differs by %1"))
                .arg(parts.join(", "));
        },
        [this](const Outcome<QString> &outcome) { m_text->setText(outcome.value.value_or(outcome.error)); });
}

} // namespace tensorgraft
