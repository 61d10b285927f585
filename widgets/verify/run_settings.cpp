#include "widgets/verify/run_settings.h"

#include "core/base/amount.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/verify/image_input.h"
#include "widgets/verify/path_button.h"

#include <QRegularExpression>

namespace tensorgraft {
namespace {

[[noreturn]] void refuse(const QString &field, const QString &wanted, const QString &typed)
{
    throw Error(QString("%1 takes %2, not '%3'").arg(field, wanted, typed).toStdString());
}

QStringList partsOf(const QString &typed, const char *separators)
{
    return typed.split(QRegularExpression(separators), Qt::SkipEmptyParts);
}

std::vector<std::string> wordsOf(const QString &typed)
{
    std::vector<std::string> words;
    // A space beside a comma is part of a shape.
    for (const QString &word :
         partsOf(QString(typed).replace(QRegularExpression(R"(\s*,\s*)"), ","), R"(\s)"))
        words.push_back(word.toStdString());
    return words;
}

std::array<float, 3> channelsOf(const char *field, const QString &typed, Zero zero)
{
    const QStringList parts = partsOf(typed, R"([\s,])");
    if (parts.size() != 1 && parts.size() != 3)
        refuse(field, "one number or three", typed);
    std::array<float, 3> channels{};
    for (int i = 0; i < 3; ++i)
        channels[i] = static_cast<float>(amountFor(field, parts[i % parts.size()].toStdString(), zero));
    return channels;
}

TensorPtr imagesAt(const RunSettings &settings, const QString &size, const Context &context)
{
    constexpr int longestSide = 16384;
    const QStringList sides = partsOf(size, R"([\s,x×])");
    const auto isSide = [](const QString &side) { return side.toInt() > 0 && side.toInt() <= longestSide; };
    if (sides.isEmpty() || sides.size() > 2 || !std::ranges::all_of(sides, isSide))
        refuse("Size", "one number, or a height and a width", size);
    QStringList paths = partsOf(settings.images, "\n");
    if (paths.isEmpty())
        throw Error("choose some images");
    std::ranges::transform(paths, paths.begin(), withHomeExpanded);
    const ImagePreparation how{{sides.back().toInt(), sides.front().toInt()},
                               settings.crops,
                               channelsOf("Mean", settings.mean, Zero::Allowed),
                               channelsOf("Deviation", settings.deviation, Zero::Refused)};
    return imageBatch(paths, how, context);
}

void addInputs(jobs::TrialRequest &trial, const RunSettings &settings, bool hasStudent,
               const Context &context)
{
    switch (settings.inputs) {
    case RunSettings::Inputs::Example:
        // Stored outputs bring their inputs along.
        trial.inputs.file = trial.expected;
        break;
    case RunSettings::Inputs::Prompt:
        if (settings.prompt.isEmpty())
            throw Error("type a prompt");
        trial.building.prompt = settings.prompt.toStdString();
        break;
    case RunSettings::Inputs::Random:
        trial.inputs.shapes = wordsOf(settings.shapes);
        if (trial.inputs.shapes.empty())
            throw Error("give the shape of the inputs");
        break;
    case RunSettings::Inputs::File:
        if (settings.teacher.inputFile.isEmpty())
            throw Error("choose a file of inputs");
        trial.inputs = {typedPath(settings.teacher.inputFile), wordsOf(settings.teacher.inputKeys)};
        if (hasStudent)
            trial.studentInputs = {typedPath(settings.student.inputFile),
                                   wordsOf(settings.student.inputKeys.isEmpty()
                                               ? settings.teacher.inputKeys
                                               : settings.student.inputKeys)};
        break;
    case RunSettings::Inputs::Images:
        trial.inputs.images = imagesAt(settings, settings.teacher.imageSize, context);
        if (hasStudent && !settings.student.imageSize.isEmpty())
            trial.studentInputs.images = imagesAt(settings, settings.student.imageSize, context);
        break;
    }
}

jobs::TrialRequest::Model modelOf(const RunSettings::ModelFields &fields)
{
    return {.path = typedPath(fields.model),
            .weights = typedPath(fields.weights),
            .root = fields.root.toStdString(),
            .output = fields.output.toStdString(),
            .trustsCode = fields.trustsCode};
}

} // namespace

jobs::TrialRequest RunSettings::trial(bool hasStudent, const Context &context) const
{
    if (hasStudent && teacher.model.isEmpty() && (inputs != Inputs::File || teacher.inputFile.isEmpty()))
        throw Error("choose a teacher");
    if (hasStudent && student.model.isEmpty())
        throw Error("choose a student");

    // `auto` leaves the choice to the model files.
    jobs::TrialRequest request{.teacher = modelOf(teacher),
                               .device = context.device == "auto" ? "" : context.device,
                               .seed = seed,
                               .batchSize = batchSize,
                               .allow = wordsOf(QString(allow).replace(',', ' ')),
                               .building = {typedPath(python)}};
    if (teacherIsStored)
        request.expected = std::exchange(request.teacher.path, {});
    if (hasStudent)
        request.student = modelOf(student);
    addInputs(request, *this, hasStudent, context);
    return request;
}

Tolerance RunSettings::tolerance() const
{
    return {amountFor("Tolerance", atol.toStdString()), amountFor("Relative tolerance", rtol.toStdString())};
}

Training RunSettings::training() const
{
    const compute::Objective objective =
        usesKl ? compute::Objective{compute::Objective::Loss::KullbackLeibler,
                                    amountFor("Temperature", temperature.toStdString(), Zero::Refused)}
               : compute::Objective();
    return {{objective, amountFor("Learning rate", learningRate.toStdString(), Zero::Refused),
             amountFor("Weight decay", weightDecay.toStdString()), seed},
            steps,
            heldOutPercent / 100.0,
            wordsOf(freeze)};
}

} // namespace tensorgraft
