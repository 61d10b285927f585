#include "widgets/verify/run_settings.h"

#include "core/base/amount.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/verify/image_input.h"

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

Samples imageSamples(const RunSettings &settings, const QString &size, const Context &context)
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
    return samplesOf({{"", imageBatch(paths, how, context)}}, "the images");
}

void addInputs(Trial &trial, const RunSettings &settings, bool hasStudent, const Context &context)
{
    const auto read = [&](const QString &path) {
        const std::string file = withHomeExpanded(path).toStdString();
        return readSamples(file, wordsOf(settings.keys), context,
                           file == trial.expected ? trial.expectedKey : "");
    };
    switch (settings.inputs) {
    case RunSettings::Inputs::Random:
        if (wordsOf(settings.shapes).empty())
            throw Error("give the shape of the inputs");
        trial.samples = randomSamples(wordsOf(settings.shapes), settings.seed);
        break;
    case RunSettings::Inputs::File:
        if (settings.teacher.inputFile.isEmpty())
            throw Error("choose a file of inputs");
        trial.samples = read(settings.teacher.inputFile);
        if (hasStudent && !settings.student.inputFile.isEmpty())
            trial.studentSamples = read(settings.student.inputFile);
        break;
    case RunSettings::Inputs::Images:
        trial.samples = imageSamples(settings, settings.teacher.imageSize, context);
        if (hasStudent && !settings.student.imageSize.isEmpty())
            trial.studentSamples = imageSamples(settings, settings.student.imageSize, context);
        break;
    }
}

ModelSpec specOf(const RunSettings::ModelFields &fields, const QString &device)
{
    ModelSpec spec = readModelSpec(withHomeExpanded(fields.model).toStdString());
    spec.overrideWeights(withHomeExpanded(fields.weights).toStdString());
    spec.overrideDevice(device == "auto" ? "" : device.toStdString());
    spec.output = fields.output.toStdString();
    return spec;
}

} // namespace

Trial RunSettings::trial(Participants::Who who, const Context &context) const
{
    const bool hasStudent = who == Participants::Who::Both;
    Trial result{.batchSize = batchSize};
    if (!teacherIsStored && !teacher.model.isEmpty()) {
        result.teacher = specOf(teacher, device);
    } else if (hasStudent) {
        const bool usesLabels = teacher.model.isEmpty() && inputs == Inputs::File;
        result.expected = withHomeExpanded(usesLabels ? teacher.inputFile : teacher.model).toStdString();
        result.expectedKey = teacher.output.toStdString();
        if (result.expected.empty())
            throw Error("choose a teacher");
    }
    if (hasStudent && student.model.isEmpty())
        throw Error("choose a student");
    if (hasStudent)
        result.student = specOf(student, device);
    addInputs(result, *this, hasStudent, context);
    return result;
}

Tolerance RunSettings::tolerance() const
{
    return {amountFor("Tolerance", atol.toStdString())};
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
