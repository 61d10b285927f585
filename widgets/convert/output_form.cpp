#include "widgets/convert/output_form.h"

#include "core/base/text.h"
#include "core/edit/source_edits.h"
#include "core/jobs/output_kinds.h"
#include "core/recipe/edit_recipe.h"
#include "widgets/common/actions.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/device_box.h"
#include "widgets/document/document.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QComboBox>
#include <QDir>
#include <QGridLayout>
#include <QLabel>
#include <QLineEdit>
#include <QToolButton>

namespace tensorgraft {
namespace {

using jobs::OutputKind;
using jobs::outputKinds;

/// The first whose ending the path has, or null.
const OutputKind *kindNamedBy(const QString &path)
{
    const auto found =
        std::ranges::find_if(outputKinds(), [typed = path.toStdString()](const OutputKind &kind) {
            return !kind.endingOf(typed).empty();
        });
    return found == outputKinds().end() ? nullptr : &*found;
}

QString withoutEnding(const QString &path)
{
    const OutputKind *kind = kindNamedBy(path);
    return path.chopped(kind ? std::ssize(kind->endingOf(path.toStdString())) : 0);
}

QString titleOf(const OutputKind &kind)
{
    return kind.isModelFolder() ? displayText(kind.name)
           : kind.isFolder()    ? OutputForm::tr("%1 folder").arg(displayText(kind.name))
                                : displayText(kind.name + " (" + kind.endings.front() + ')');
}

QString suggestedPath(const Document &document, const OutputKind &kind)
{
    const QString &source = document.path(Side::Source);
    const QString layout = document.path(Side::Target).isEmpty() ? source : document.path(Side::Target);
    const QString name = withoutEnding(source.section('/', -1, -1, QString::SectionSkipEmpty));
    const char *role = document.sources().size() > 1 ? "-merged"
                       : layout == source            ? "-edited"
                                                     : "-converted";
    const std::string_view ending = kind.endingOf(layout.toStdString());
    return QDir::current().filePath(name + role +
                                    displayText(ending.empty() ? kind.endings.front() : ending));
}

} // namespace

OutputForm::OutputForm(Document &document, QWidget *parent)
    : QWidget(parent), m_document(document), m_path(new QLineEdit), m_format(new QComboBox),
      m_quantiseLabel(plainLabel(tr("Quantise"))), m_quantise(new QComboBox),
      m_shardsLabel(plainLabel(tr("Shards"))), m_shards(new QComboBox), m_dtype(new QComboBox),
      m_device(new QComboBox), m_keepRest(new QCheckBox(tr("Keep what is outside the root")))
{
    layOut();
    editRecipeOnChange();
    connect(&document, &Document::mappingChanged, this, &OutputForm::showRecipe);
    connect(m_path, &QLineEdit::textChanged, this, &OutputForm::showKind);
    connect(m_path, &QLineEdit::returnPressed, this, &OutputForm::entered);
    connect(m_format, &QComboBox::activated, this,
            [this](int index) { chooseKind(outputKinds().at(index)); });
    connect(m_quantise, &QComboBox::activated, this, [this] {
        m_quantisation = m_quantise->currentText();
        emit changed();
    });
    connect(m_shards, &QComboBox::activated, this, &OutputForm::changed);
}

void OutputForm::layOut()
{
    m_path->setAccessibleName(tr("Output path"));
    m_path->setToolTip(
        tr("The extension picks the format, a last / makes a folder, and <r> a file for each rank"));
    m_format->setAccessibleName(tr("Output format"));
    for (const OutputKind &kind : outputKinds())
        m_format->addItem(titleOf(kind));
    m_quantise->setAccessibleName(tr("Quantisation"));
    m_quantise->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    m_shards->setAccessibleName(tr("Shard size"));
    constexpr qint64 gigabyte = 1'000'000'000;
    for (const qint64 size : {1, 2, 5, 10, 50})
        m_shards->addItem(tr("%1 GB").arg(size), size == 5 ? 0 : size * gigabyte);
    m_shards->setCurrentIndex(m_shards->findData(0));
    m_dtype->setAccessibleName(tr("Output dtype"));
    m_dtype->addItems({tr("unchanged"), "float32", "bfloat16", "float16"});
    m_device->setAccessibleName(tr("Device"));
    bindDeviceBox(m_device, m_document);

    auto *place = new QHBoxLayout;
    place->addWidget(m_path, 1);
    place->addWidget(buttonFor(makeAction(this, tr("File…"), {}, [this] { browse(false); }), true));
    place->addWidget(buttonFor(makeAction(this, tr("Folder…"), {}, [this] { browse(true); }), true));
    auto *settings = new QHBoxLayout;
    settings->addWidget(m_format);
    for (const auto &[label, box] :
         {std::pair(m_quantiseLabel, m_quantise), std::pair(m_shardsLabel, m_shards),
          std::pair(plainLabel(tr("Dtype")), m_dtype), std::pair(plainLabel(tr("Device")), m_device)}) {
        label->setIndent(10);
        settings->addWidget(label);
        settings->addWidget(box);
    }
    settings->addSpacing(10);
    settings->addWidget(m_keepRest);
    settings->addStretch();
    auto *layout = new QGridLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(5);
    layout->addWidget(plainLabel(tr("Output")), 0, 0);
    layout->addLayout(place, 0, 1);
    layout->addWidget(plainLabel(tr("Format")), 1, 0);
    layout->addLayout(settings, 1, 1);
}

void OutputForm::editRecipeOnChange()
{
    connect(m_dtype, &QComboBox::activated, this, [this](int index) {
        m_document.edit(tr("Set Output Dtype"),
                        [name = index == 0 ? std::string() : m_dtype->currentText().toStdString(),
                         writer = m_document.mergeWriter()](const PlanRequest &request) {
                            return setOutputDType(request, name, *writer);
                        });
    });
    connect(m_keepRest, &QCheckBox::clicked, this, [this](bool keeps) {
        m_document.edit(keeps ? tr("Keep the Rest") : tr("Leave Out the Rest"),
                        [keeps](const PlanRequest &request) {
                            return keeps ? setField(request.recipe, {"output", "keep_rest"}, true)
                                         : removeField(request.recipe, {"output", "keep_rest"});
                        });
    });
}

void OutputForm::showRecipe()
{
    const MappedPlanPtr &mapping = m_document.mapping();
    if (!mapping)
        return;
    const Plan &plan = mapping->plan;
    const Value &dtype = mapping->request.recipe.output.dtype.value;
    const QString name = dtype.isText() ? displayText(dtype.asText()) : m_dtype->itemText(0);
    if (m_dtype->findText(name) < 0)
        m_dtype->addItem(name);
    m_dtype->setCurrentText(name);
    m_keepRest->setChecked(plan.output.keepRest);
    m_keepRest->setVisible(!plan.target && plan.source.root() != wholeFile);
}

void OutputForm::offerPath()
{
    if (const MappedPlanPtr &mapping = m_document.mapping();
        mapping && (m_path->text().isEmpty() || m_path->text() == m_offered)) {
        m_chosen = &jobs::usualKindFor(mapping->plan);
        m_offered = suggestedPath(m_document, *m_chosen);
        m_path->setText(m_offered);
    }
    m_path->setFocus();
    m_path->selectAll();
}

const OutputKind &OutputForm::kind() const
{
    const OutputKind *named = kindNamedBy(m_path->text());
    // Several kinds are folders, and a folder's name needs no slash once one of them is chosen.
    if (m_chosen && (!named || (named->isFolder() && m_chosen->isFolder())))
        return *m_chosen;
    return named ? *named : *kindNamedBy(".safetensors");
}

OutputRequest OutputForm::output() const
{
    const OutputKind &now = kind();
    const QString typed = m_path->text().isEmpty() ? "output" + displayText(now.endings.front())
                                                   : withHomeExpanded(m_path->text());
    QString path =
        QDir::isAbsolutePath(typed) || typed.contains("://") ? typed : QDir::currentPath() + '/' + typed;
    if (now.isFolder() && !path.endsWith('/'))
        path += '/';
    return {.path = path.toStdString(),
            .maxShardBytes = now.isModelFolder() ? m_shards->currentData().toLongLong() : 0,
            .format = now.format,
            .quantize = m_quantise->currentIndex() > 0 ? m_quantise->currentText().toStdString() : ""};
}

void OutputForm::chooseKind(const OutputKind &chosen)
{
    m_chosen = &chosen;
    if (const QString path = m_path->text(); !path.isEmpty() && chosen.endingOf(path.toStdString()).empty())
        m_path->setText(withoutEnding(path) + displayText(chosen.endings.front()));
    else
        showKind();
}

void OutputForm::showKind()
{
    const OutputKind &now = kind();
    m_format->setCurrentIndex(static_cast<int>(&now - outputKinds().data()));
    m_quantise->clear();
    m_quantise->addItem(tr("no"));
    for (const std::string &name : now.quantisations)
        m_quantise->addItem(displayText(name));
    m_quantise->setCurrentIndex(std::max(m_quantise->findText(m_quantisation), 0));
    for (QWidget *part : std::initializer_list<QWidget *>{m_quantiseLabel, m_quantise})
        part->setVisible(!now.quantisations.empty());
    for (QWidget *part : std::initializer_list<QWidget *>{m_shardsLabel, m_shards})
        part->setVisible(now.isModelFolder());
    emit changed();
}

void OutputForm::browse(bool forFolder)
{
    if (forFolder) {
        chooseCheckpoint(this, tr("Output Folder"), true, [this](const QString &path) {
            m_path->setText(path.endsWith('/') ? path : path + '/');
        });
        return;
    }
    const QString path = QString::fromStdString(output().path);
    chooseOutput(this, tr("Output"), kind().isFolder() ? withoutEnding(path) + ".safetensors" : path, false,
                 [this](const QString &chosen) { m_path->setText(chosen); });
}

} // namespace tensorgraft
