#include "widgets/verify/run_form.h"

#include "widgets/common/actions.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/common/plain_text.h"
#include "widgets/verify/python_setting.h"

#include <QComboBox>
#include <QGridLayout>
#include <QLabel>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QSpinBox>
#include <QToolButton>

namespace tensorgraft {
namespace {

using Fields = RunSettings::ModelFields;

enum WeightsChoice { OwnWeights, PlannedWeights, WeightsFromFile };

auto place(QString RunSettings::*text)
{
    return [text](RunSettings &settings) -> QString & { return settings.*text; };
}

auto place(Fields RunSettings::*model, QString Fields::*text)
{
    return [model, text](RunSettings &settings) -> QString & { return settings.*model.*text; };
}

} // namespace

RunForm::RunForm(QWidget *parent) : QWidget(parent), m_layout(new QGridLayout(this))
{
    m_layout->setVerticalSpacing(4);
    m_layout->setColumnStretch(1, 1);
    addModels();
    addInputs();
    addBuilding();
    addRunning();
    addTraining();
    m_layout->setRowStretch(m_layout->rowCount(), 1);
}

RunSettings RunForm::settings() const
{
    RunSettings settings;
    for (const auto &[field, reader] : m_readers) {
        if (field->isVisibleTo(this))
            reader(settings);
    }
    if (settings.python.trimmed().isEmpty())
        settings.python = suggestedPython();
    return settings;
}

void RunForm::showEvent(QShowEvent * /*event*/)
{
    if (m_python->text() != rememberedPython())
        m_python->setText(rememberedPython());
}

void RunForm::setHasPlan(bool hasPlan)
{
    if (!m_userChoseWeights)
        m_studentWeights->setCurrentIndex(hasPlan ? PlannedWeights : OwnWeights);
}

void RunForm::addModels()
{
    const QString model = tr("a folder, timm:NAME, FILE.py:NAME, .pt2, TorchScript, .yaml");
    addHeading(tr("Teacher"));
    QComboBox *kind =
        addChoice(tr("Is"), tr("Kind of teacher"), {tr("A model"), tr("Stored outputs")},
                  [](RunSettings &settings, int index) { settings.teacherIsStored = index == 1; });
    QLineEdit *teacher = addPath(tr("Model"), tr("Teacher model"),
                                 place(&RunSettings::teacher, &Fields::model), model, PathKind::Model);
    showFor(kind, 0,
            {teacher, addTrust(tr("The teacher's own code"), teacher, &RunSettings::teacher),
             addPath(tr("Weights"), tr("Teacher weights"), place(&RunSettings::teacher, &Fields::weights),
                     tr("its own")),
             addText(tr("Root"), tr("Teacher root"), place(&RunSettings::teacher, &Fields::root),
                     tr("detected"))});
    showFor(kind, 1,
            {addPath(tr("File"), tr("Stored outputs"), place(&RunSettings::teacher, &Fields::model), {})});
    addText(tr("Output"), tr("Teacher output"), place(&RunSettings::teacher, &Fields::output), tr("all"));

    addHeading(tr("Student"));
    QLineEdit *student = addPath(tr("Model"), tr("Student model"),
                                 place(&RunSettings::student, &Fields::model), model, PathKind::Model);
    addTrust(tr("The student's own code"), student, &RunSettings::student);
    m_studentWeights = addChoice(
        tr("Weights"), tr("Source of the student's weights"),
        {tr("Its own"), tr("What the recipe makes"), tr("From a file")},
        [](RunSettings &settings, int index) { settings.studentIsPlanned = index == PlannedWeights; });
    connect(m_studentWeights, &QComboBox::activated, this, [this] { m_userChoseWeights = true; });
    showFor(m_studentWeights, WeightsFromFile,
            {addPath(tr("File"), tr("Student weights"), place(&RunSettings::student, &Fields::weights),
                     tr("its own")),
             addText(tr("Root"), tr("Student root"), place(&RunSettings::student, &Fields::root),
                     tr("detected"))});
    addText(tr("Output"), tr("Student output"), place(&RunSettings::student, &Fields::output), tr("all"));
}

QComboBox *RunForm::addTrust(const QString &name, QLineEdit *model, Fields RunSettings::*fields)
{
    QComboBox *trust =
        addChoice(tr("Folder's code"), name, {tr("Never runs"), tr("May run, for this model")},
                  [fields](RunSettings &settings, int index) { (settings.*fields).trustsCode = index == 1; });
    connect(model, &QLineEdit::textChanged, trust, [trust] { trust->setCurrentIndex(0); });
    return trust;
}

void RunForm::addInputs()
{
    addHeading(tr("Inputs"));
    QComboBox *kind = addChoice(
        tr("From"), tr("Kind of inputs"),
        {tr("The model's own example"), tr("A prompt"), tr("Random numbers"), tr("A file of tensors"),
         tr("Images")},
        [](RunSettings &settings, int index) { settings.inputs = static_cast<RunSettings::Inputs>(index); });
    showFor(kind, static_cast<int>(RunSettings::Inputs::Prompt),
            {addText(tr("Text"), tr("Prompt"), place(&RunSettings::prompt), tr("for a folder's tokenizer"))});
    QLineEdit *shapes = addText(tr("Shape"), tr("Input shape"), place(&RunSettings::shapes), {});
    shapes->setText("8,3,224,224");
    shapes->setToolTip(
        tr("Samples first. Several inputs: ids=8,16:1000 mask=8,16:2, where :N gives integers below N"));
    showFor(kind, static_cast<int>(RunSettings::Inputs::Random), {shapes});
    showFor(kind, static_cast<int>(RunSettings::Inputs::File),
            {addPath(tr("File"), tr("Input file"), place(&RunSettings::teacher, &Fields::inputFile), {}),
             addPath(tr("For student"), tr("Student's input file"),
                     place(&RunSettings::student, &Fields::inputFile), tr("the same")),
             addText(tr("Keys"), tr("Input keys"), place(&RunSettings::teacher, &Fields::inputKeys),
                     tr("all; or KEY, or ARGUMENT=KEY")),
             addText(tr("For student"), tr("Student's input keys"),
                     place(&RunSettings::student, &Fields::inputKeys), tr("the same"))});
    addImages(kind);
}

void RunForm::addImages(QComboBox *kind)
{
    auto *images = new QPlainTextEdit;
    images->setPlaceholderText(tr("Files or folders, one a line"));
    images->setLineWrapMode(QPlainTextEdit::NoWrap);
    images->setTabChangesFocus(true);
    images->setFixedHeight(fontMetrics().lineSpacing() * 4 + 8);
    connect(images, &QPlainTextEdit::textChanged, this, &RunForm::changed);
    const auto browse = [this, images] {
        chooseImages(this, [images](const QString &path) { images->appendPlainText(path); });
    };
    addRow(
        tr("Images"), tr("Images"), images,
        [images](RunSettings &settings) { settings.images = images->toPlainText(); },
        buttonFor(makeAction(this, tr("Add Images…"), {}, browse, "add")));
    const QString sides = tr("one number, or height and width");
    QLineEdit *size =
        addText(tr("Size"), tr("Image size"), place(&RunSettings::teacher, &Fields::imageSize), sides);
    QLineEdit *studentSize = addText(tr("For student"), tr("Student's image size"),
                                     place(&RunSettings::student, &Fields::imageSize), tr("the same"));
    QComboBox *fit = addChoice(tr("Fit"), tr("Image fit"), {tr("Crop the middle"), tr("Stretch")},
                               [](RunSettings &settings, int index) { settings.crops = index == 0; });
    QLineEdit *mean = addText(tr("Mean"), tr("Mean"), place(&RunSettings::mean), {});
    QLineEdit *deviation = addText(tr("Deviation"), tr("Deviation"), place(&RunSettings::deviation), {});
    size->setText("224");
    mean->setText("0.485 0.456 0.406");
    deviation->setText("0.229 0.224 0.225");
    showFor(kind, static_cast<int>(RunSettings::Inputs::Images),
            {images, size, studentSize, fit, mean, deviation});
}

void RunForm::addBuilding()
{
    addHeading(tr("Building"));
    m_python = addPath(tr("Python"), tr("Python interpreter"), place(&RunSettings::python),
                       QString::fromStdString(ModelOptions().python), PathKind::File);
    connect(m_python, &QLineEdit::textChanged, this,
            [](const QString &python) { rememberPython(python.trimmed()); });
}

void RunForm::addRunning()
{
    addHeading(tr("Running"));
    addText(tr("Tolerance"), tr("Tolerance"), place(&RunSettings::atol), {})
        ->setText(QString::number(defaultOutputTolerance.atol));
    addText(tr("Relative"), tr("Relative tolerance"), place(&RunSettings::rtol), {})
        ->setText(QString::number(defaultOutputTolerance.rtol));
    addText(tr("Allow"), tr("Allowed problems"), place(&RunSettings::allow), tr("no kind of problem"));
    addCount(tr("Batch size"), &RunSettings::batchSize, 1, INT_MAX, static_cast<int>(Trial().batchSize));
    addCount(tr("Seed"), &RunSettings::seed, 0, INT_MAX, 0);
    m_device = addChoice(tr("Device"), tr("Device for models"), {}, [](RunSettings &, int) {});
    m_device->setToolTip(tr("With auto, a model file may name a device of its own"));
}

void RunForm::addTraining()
{
    const Training usual;
    addHeading(tr("Distilling"));
    addCount(tr("Steps"), &RunSettings::steps, 1, INT_MAX, static_cast<int>(usual.steps));
    addText(tr("Learning rate"), tr("Learning rate"), place(&RunSettings::learningRate), {})
        ->setText(QString::number(usual.optimisation.learningRate));
    addText(tr("Weight decay"), tr("Weight decay"), place(&RunSettings::weightDecay), {})
        ->setText(QString::number(usual.optimisation.weightDecay));
    QComboBox *loss = addChoice(tr("Loss"), tr("Loss"), {tr("Mean squared error"), tr("KL divergence")},
                                [](RunSettings &settings, int index) { settings.usesKl = index == 1; });
    QLineEdit *temperature =
        addText(tr("Temperature"), tr("Temperature"), place(&RunSettings::temperature), {});
    temperature->setText(QString::number(usual.optimisation.objective.temperature));
    showFor(loss, 1, {temperature});
    addCount(tr("Held out"), &RunSettings::heldOutPercent, 0, 99, qRound(100 * usual.heldOut))
        ->setSuffix("%");
    addText(tr("Freeze"), tr("Freeze"), place(&RunSettings::freeze), tr("nothing; or blocks.0.<rest...>"));
}

void RunForm::addHeading(const QString &text)
{
    QLabel *heading = boldLabel(text);
    heading->setContentsMargins(0, m_layout->count() > 0 ? 8 : 0, 0, 0);
    m_layout->addWidget(heading, m_layout->rowCount(), 0, 1, 3);
}

void RunForm::addRow(const QString &label, const QString &name, QWidget *field, const Reader &reader,
                     QWidget *button)
{
    field->setAccessibleName(name);
    const int row = m_layout->rowCount();
    m_layout->addWidget(plainLabel(label), row, 0);
    m_layout->addWidget(field, row, 1, 1, button ? 1 : 2);
    if (button)
        m_layout->addWidget(button, row, 2);
    m_rowOf[field] = row;
    m_readers.emplace_back(field, reader);
}

QLineEdit *RunForm::addText(const QString &label, const QString &name, const TextOf &place,
                            const QString &hint)
{
    auto *field = new QLineEdit;
    field->setPlaceholderText(hint);
    connect(field, &QLineEdit::textChanged, this, &RunForm::changed);
    addRow(label, name, field, [field, place](RunSettings &settings) { place(settings) = field->text(); });
    return field;
}

QLineEdit *RunForm::addPath(const QString &label, const QString &name, const TextOf &place,
                            const QString &hint, PathKind kind)
{
    QLineEdit *field = addText(label, name, place, hint);
    m_layout->addWidget(field, m_rowOf[field], 1);
    m_layout->addWidget(pathButtonFor(field, name, kind), m_rowOf[field], 2);
    return field;
}

QSpinBox *RunForm::addCount(const QString &label, int RunSettings::*place, int least, int most, int value)
{
    auto *field = new QSpinBox;
    field->setRange(least, most);
    field->setValue(value);
    connect(field, &QSpinBox::valueChanged, this, &RunForm::changed);
    addRow(label, label, field, [field, place](RunSettings &settings) { settings.*place = field->value(); });
    return field;
}

QComboBox *RunForm::addChoice(const QString &label, const QString &name, const QStringList &items,
                              const std::function<void(RunSettings &, int)> &reader)
{
    auto *field = new QComboBox;
    field->addItems(items);
    connect(field, &QComboBox::currentIndexChanged, this, &RunForm::changed);
    addRow(label, name, field,
           [field, reader](RunSettings &settings) { reader(settings, field->currentIndex()); });
    return field;
}

void RunForm::showFor(QComboBox *choice, int index, const QList<QWidget *> &fields)
{
    const auto follow = [this, choice, index, fields] {
        for (QWidget *field : fields) {
            for (int column = 0; column < m_layout->columnCount(); ++column)
                m_layout->itemAtPosition(m_rowOf[field], column)
                    ->widget()
                    ->setVisible(choice->currentIndex() == index);
        }
    };
    connect(choice, &QComboBox::currentIndexChanged, this, follow);
    follow();
}

} // namespace tensorgraft
