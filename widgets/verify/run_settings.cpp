#include "widgets/verify/run_settings.h"

#include "widgets/verify/image_input.h"

#include <QDir>
#include <QRegularExpression>

#include <cmath>

namespace tensorgraft {
namespace {

[[noreturn]] void refuse(const QString &field, const QString &wanted, const QString &typed)
{
    throw Error(QString("%1 takes %2, not '%3'").arg(field, wanted, typed).toStdString());
}

QString pathOf(QString typed)
{
    return typed.startsWith("~/") ? typed.replace(0, 1, QDir::homePath()) : typed;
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

double numberOf(const QString &field, const QString &typed, bool mayBeZero)
{
    bool isNumber = false;
    const double number = typed.toDouble(&isNumber);
    if (!isNumber || !std::isfinite(number) || number < 0 || (number == 0 && !mayBeZero))
        refuse(field, mayBeZero ? "a number from 0" : "a number above 0", typed);
    return number;
}

std::array<float, 3> channelsOf(const QString &field, const QString &typed, bool mayBeZero)
{
    const QStringList parts = partsOf(typed, R"([\s,])");
    if (parts.size() != 1 && parts.size() != 3)
        refuse(field, "one number or three", typed);
    std::array<float, 3> channels{};
    for (int i = 0; i < 3; ++i)
        channels[i] = static_cast<float>(numberOf(field, parts[i % parts.size()], mayBeZero));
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
    std::ranges::transform(paths, paths.begin(), pathOf);
    const ImagePreparation how{{sides.back().toInt(), sides.front().toInt()},
                               settings.crops,
                               channelsOf("Mean", settings.mean, true),
                               channelsOf("Deviation", settings.deviation, false)};
    return samplesOf({{"", imageBatch(paths, how, context)}}, "the images");
}

void addInputs(Trial &trial, const RunSettings &settings, bool hasStudent, const Context &context)
{
    const auto read = [&](const QString &path) {
        const std::string file = pathOf(path).toStdString();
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
    ModelSpec spec = readModelSpec(pathOf(fields.model).toStdString());
    spec.overrideWeights(pathOf(fields.weights).toStdString());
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
        result.expected = pathOf(usesLabels ? teacher.inputFile : teacher.model).toStdString();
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
    return {numberOf("Tolerance", atol, true)};
}

Training RunSettings::training() const
{
    const compute::Objective objective = usesKl
                                             ? compute::Objective{compute::Objective::Loss::KullbackLeibler,
                                                                  numberOf("Temperature", temperature, false)}
                                             : compute::Objective();
    return {{objective, numberOf("Learning rate", learningRate, false),
             numberOf("Weight decay", weightDecay, true), seed},
            steps,
            heldOutPercent / 100.0,
            wordsOf(freeze)};
}

} // namespace tensorgraft
