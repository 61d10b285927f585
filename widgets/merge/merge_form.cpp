#include "widgets/merge/merge_form.h"

#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/merge/curve_editor.h"
#include "widgets/merge/edit_or_ask.h"
#include "widgets/merge/live_edit.h"
#include "widgets/merge/number_slider.h"

#include <QCheckBox>
#include <QComboBox>
#include <QFormLayout>
#include <QLabel>
#include <QPushButton>
#include <QSpinBox>

#include <cmath>
#include <numeric>

namespace tensorgraft {
namespace {

using merging::MergeParameter;
using merging::MergeSettings;

constexpr int usualPoints = 5;
constexpr int mostPoints = 33;

QString descriptionOf(const QString &name)
{
    static const QHash<QString, QString> texts{
        {"linear", MergeForm::tr("A weighted mean of the models.")},
        {"slerp", MergeForm::tr("The arc from m0, at t = 0, to m1, at t = 1.")},
        {"task_arithmetic", MergeForm::tr("Adds each model's changes to the base, m0.")},
        {"ties",
         MergeForm::tr("Adds the largest changes to m0, and of those the ones with the heavier sign.")},
        {"dare_linear", MergeForm::tr("Adds changes to m0 that are kept at random.")},
        {"dare_ties", MergeForm::tr("Keeps changes at random, and adds those with the heavier sign to m0.")},
        {"della", MergeForm::tr("As dare_ties, with better chances for the larger changes.")},
        {"della_linear", MergeForm::tr("As dare_linear, with better chances for the larger changes.")},
        {"model_stock", MergeForm::tr("Goes from m0 towards the others' mean, by the angle between them.")},
        {"weight", MergeForm::tr("How much the model counts")},
        {"density", MergeForm::tr("The share of its changes that is kept")},
        {"epsilon", MergeForm::tr("How far the chances spread around the density")},
        {"t", MergeForm::tr("How far the merge goes from m0 to m1")},
        {"lambda", MergeForm::tr("A factor for the sum of the changes")},
        {"normalize", MergeForm::tr("Divide by the sum of the weights")},
        {"rescale", MergeForm::tr("Make up for the changes that are dropped")},
        {"filter_wise", MergeForm::tr("Take an angle for each row")}};
    return texts.value(name);
}

QString titleOf(const MergeParameter &parameter)
{
    return displayText(parameter.model ? merging::prefixOfModel(*parameter.model) + ' ' + parameter.name
                                       : parameter.name);
}

double meanOf(const std::vector<double> &curve)
{
    return std::reduce(curve.begin(), curve.end()) / static_cast<double>(curve.size());
}

} // namespace

MergeForm::MergeForm(Document &document, LiveEdit &edits, QWidget *parent)
    : QWidget(parent), m_document(document), m_edits(edits), m_warning(new MessageBar(tr("Merge status"))),
      m_body(new QWidget), m_method(new QComboBox), m_description(faintLabel()), m_tokenizer(new QComboBox),
      m_rows(new QFormLayout), m_curved(new QComboBox), m_points(new QSpinBox),
      m_flatten(new QPushButton(tr("Flatten"))), m_curve(new CurveEditor)
{
    m_method->setAccessibleName(tr("Merge method"));
    m_description->setWordWrap(true);
    m_tokenizer->setAccessibleName(tr("Tokenizer"));
    m_tokenizer->setToolTip(tr("Where the models' vocabularies differ, rows are matched by their tokens"));
    m_tokenizer->addItem(tr("the same in all"), "");
    m_tokenizer->addItem(tr("base: that of m0"), "base");
    m_tokenizer->addItem(tr("union: all models' tokens"), "union");
    m_rows->setVerticalSpacing(4);
    m_rows->addRow(tr("Method"), m_method);
    m_rows->addRow(m_description);
    m_rows->addRow(tr("Tokenizer"), m_tokenizer);

    auto *body = new QVBoxLayout(m_body);
    body->addLayout(m_rows);
    body->addWidget(m_curveBox = makeCurveBox());
    auto *layout = new QVBoxLayout(this);
    layout->addWidget(m_warning);
    layout->addWidget(m_body);
    for (QLayout *each : {body, layout})
        each->setContentsMargins({});

    connect(m_method, &QComboBox::activated, this, [this] {
        m_document.edit(tr("Set Merge Method"),
                        [name = m_method->currentText().toStdString(), writer = m_document.mergeWriter()](
                            const PlanRequest &request) { return setMergeMethod(request, name, *writer); });
    });
    connect(m_tokenizer, &QComboBox::activated, this, [this] {
        m_document.edit(tr("Set Tokenizer"), [source = m_tokenizer->currentData().toString().toStdString(),
                                              writer = m_document.mergeWriter()](const PlanRequest &request) {
            return changeMerge(
                request, [&](MergeSettings &settings) { settings.tokenizer = source; }, *writer);
        });
    });
}

QWidget *MergeForm::makeCurveBox()
{
    m_curved->setAccessibleName(tr("Curved parameter"));
    m_points->setAccessibleName(tr("Curve points"));
    m_points->setSuffix(tr(" points"));
    m_points->setRange(2, mostPoints);
    m_points->setValue(usualPoints);
    m_points->setKeyboardTracking(false);
    m_flatten->setToolTip(tr("Give all layers the curve's mean"));
    auto *tools = new QHBoxLayout;
    tools->addWidget(m_curved, 1);
    tools->addWidget(m_points);
    tools->addWidget(m_flatten);
    auto *box = new QWidget;
    auto *layout = new QVBoxLayout(box);
    layout->setContentsMargins(0, 6, 0, 0);
    layout->addWidget(boldLabel(tr("Over the layers")));
    layout->addLayout(tools);
    layout->addWidget(m_curve);

    connect(m_curved, &QComboBox::activated, this, &MergeForm::showCurve);
    connect(m_points, &QSpinBox::valueChanged, this, [this](int points) {
        if (const std::vector<double> &curve = m_parameters.at(curvedParameter()).curve; curve.size() > 1)
            setCurve(curvedParameter(), resampled(curve, points), false);
        showCurve();
    });
    connect(m_flatten, &QPushButton::clicked, this, [this] {
        setCurve(curvedParameter(), {std::round(meanOf(m_curve->curve()) * 100) / 100}, false);
    });
    connect(m_curve, &CurveEditor::moved, this,
            [this] { setCurve(curvedParameter(), m_curve->curve(), m_curve->isDragging()); });
    return box;
}

void MergeForm::showMapping()
{
    const MappedPlan &mapping = *m_document.mapping();
    const std::size_t models = mapping.request.sources.size();
    const bool isIntact = mapping.merge && mapping.merge->isIntact;
    const auto rewrite = [this] {
        editOrAsk(m_document, *this, tr("Write Merge Rules"),
                  [](PlanRequest request, merging::MergeWriter &writer) {
                      request.recipe = changeMerge(request, [](MergeSettings &) {}, writer);
                      return request;
                  });
    };
    m_warning->setMessage(isIntact ? Message()
                                   : Message{Message::Tone::Warning,
                                             tr("The recipe's rules are not those of these settings."),
                                             {{tr("Rewrite"), rewrite}}});
    m_body->setEnabled(isIntact && !m_document.fault());

    const MergeSettings settings = mapping.merge ? mapping.merge->settings : merging::fittedTo({}, models);
    m_method->clear();
    for (const std::string &name : merging::methodsFor(models))
        m_method->addItem(displayText(name));
    m_method->setCurrentText(displayText(settings.method));
    m_description->setText(descriptionOf(m_method->currentText()));
    m_tokenizer->setCurrentIndex(m_tokenizer->findData(displayText(settings.tokenizer)));
    m_layers = 0;
    if (mapping.merge) {
        for (const auto &list : mapping.merge->lists)
            m_layers = std::max(m_layers, list.second);
    }
    const bool hasSameRows = std::ranges::equal(m_parameters, settings.parameters, {}, titleOf, titleOf);
    m_parameters = settings.parameters;
    if (!hasSameRows)
        rebuildParameters();
    m_curveBox->setVisible(m_layers > 1 && m_curved->count() > 0);
    showParameters();
}

void MergeForm::rebuildParameters()
{
    for (QWidget *control : std::exchange(m_controls, {}))
        m_rows->removeRow(control);
    const QString curved = m_curved->currentText();
    m_curved->clear();
    for (std::size_t at = 0; at < m_parameters.size(); ++at) {
        const QString title = titleOf(m_parameters[at]);
        if (m_parameters[at].isSwitch) {
            auto *box = new QCheckBox(title);
            connect(box, &QCheckBox::clicked, this,
                    [this, at](bool isOn) { setCurve(at, {isOn ? 1.0 : 0.0}, false); });
            m_rows->addRow(QString(), m_controls.emplace_back(box));
        } else {
            auto *slider = new NumberSlider(title, m_parameters[at].isShare);
            connect(slider, &NumberSlider::moved, this,
                    [this, at, slider] { shift(at, slider->value(), slider->isDragging()); });
            m_rows->addRow(title, m_controls.emplace_back(slider));
            m_curved->addItem(title, static_cast<int>(at));
        }
        m_controls.back()->setToolTip(descriptionOf(displayText(m_parameters[at].name)));
    }
    m_curved->setCurrentIndex(std::max(m_curved->findText(curved), 0));
}

void MergeForm::showParameters()
{
    for (std::size_t at = 0; at < m_parameters.size(); ++at) {
        const std::vector<double> &curve = m_parameters[at].curve;
        if (auto *box = qobject_cast<QCheckBox *>(m_controls[at])) {
            box->setChecked(curve.front() != 0);
        } else if (auto *slider = qobject_cast<NumberSlider *>(m_controls[at]);
                   slider && !slider->isDragging()) {
            slider->setIsMean(curve.size() > 1);
            slider->setValue(meanOf(curve));
        }
    }
    showCurve();
}

std::size_t MergeForm::curvedParameter() const
{
    return m_curved->currentData().toUInt();
}

void MergeForm::showCurve()
{
    if (m_curved->count() == 0 || m_curve->isDragging())
        return;
    const MergeParameter &shown = m_parameters.at(curvedParameter());
    std::vector<CurveEditor::Curve> others;
    for (const MergeParameter &other : m_parameters) {
        if (other.name == shown.name && other.model != shown.model)
            others.push_back(other.curve);
    }
    const bool isFlat = shown.curve.size() == 1;
    const QSignalBlocker quiet(m_points);
    // More points than layers would include some that no layer takes.
    const int points = isFlat ? 0 : static_cast<int>(shown.curve.size());
    m_points->setMaximum(
        std::max(static_cast<int>(std::clamp<std::int64_t>(m_layers, 2, mostPoints)), points));
    if (!isFlat)
        m_points->setValue(points);
    m_flatten->setEnabled(!isFlat);
    m_curve->display(isFlat ? resampled(shown.curve, m_points->value()) : shown.curve, others, m_layers,
                     shown.isShare);
}

void MergeForm::markLayerOf(std::string_view key)
{
    const MappedPlanPtr &mapping = m_document.mapping();
    const auto layer = mapping && mapping->merge ? mapping->merge->layerOf(key) : std::nullopt;
    m_curve->markLayer(layer && layer->second > 1
                           ? std::optional(layer->first * (m_layers - 1) / (layer->second - 1))
                           : std::nullopt);
}

void MergeForm::shift(std::size_t parameter, double mean, bool ongoing)
{
    std::vector<double> curve = m_parameters.at(parameter).curve;
    const double by = mean - meanOf(curve);
    for (double &point : curve) {
        point = std::round((point + by) * 1e4) / 1e4;
        point = m_parameters[parameter].isShare ? std::clamp(point, 0.0, 1.0) : point;
    }
    m_curved->setCurrentIndex(m_curved->findData(static_cast<int>(parameter)));
    setCurve(parameter, std::move(curve), ongoing);
}

void MergeForm::setCurve(std::size_t parameter, std::vector<double> curve, bool ongoing)
{
    m_parameters.at(parameter).curve = std::move(curve);
    m_edits.submit(
        tr("Set %1").arg(titleOf(m_parameters[parameter])),
        [changed = m_parameters[parameter], writer = m_document.mergeWriter()](const PlanRequest &request) {
            return setMergeParameter(request, changed, *writer);
        },
        ongoing);
    showParameters();
}

} // namespace tensorgraft
