#include "app/cli/run_options.h"

#include "app/cli/plan_options.h"
#include "core/base/text.h"
#include "core/compute/compute.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

using enum Parameter::Count;

void checkCombinations(const Arguments &arguments)
{
    // An unset shell variable must not fall back to a default without a word.
    for (const auto &[name, values] : arguments.given) {
        if (std::ranges::count(values, std::string()) > 0)
            throw Error(fmt::format("{} is empty", name));
    }
    constexpr std::pair<const char *, const char *> needs[] = {{"--teacher-weights", "--teacher"},
                                                               {"--teacher-root", "--teacher"},
                                                               {"--student-input-key", "--student-input"},
                                                               {"--recipe", "--source"},
                                                               {"--set", "--source"},
                                                               {"--root", "--source"},
                                                               {"--target", "--source"},
                                                               {"--target-root", "--source"}};
    for (const auto &[option, needed] : needs) {
        if (arguments.has(option) && !arguments.has(needed))
            throw Error(fmt::format("{} needs {}", option, needed));
    }
    constexpr std::pair<const char *, const char *> rivals[] = {{"--teacher", "--expect"},
                                                                {"--input", "--input-shape"},
                                                                {"--input-key", "--input-shape"},
                                                                {"--source", "--student-weights"},
                                                                {"--source", "--student-root"}};
    for (const auto &[one, other] : rivals) {
        if (arguments.has(one) && arguments.has(other))
            throw Error(fmt::format("give {} or {}, not both", one, other));
    }
}

/// `option` is `--teacher` or `--student`.
ModelSpec modelFrom(const Arguments &arguments, const std::string &option)
{
    ModelSpec spec = readModelSpec(arguments.text(option));
    spec.overrideWeights(arguments.text(option + "-weights"));
    spec.overrideDevice(arguments.text("--device"));
    spec.root = arguments.text(option + "-root", spec.root);
    spec.output = arguments.text(option + "-output");
    if (!spec.root.empty() && spec.weights.empty())
        throw Error(fmt::format("{0}-root needs {0}-weights", option));
    return spec;
}

} // namespace

std::vector<Parameter> withTeacherParameters(std::vector<Parameter> own)
{
    own.insert(
        own.end(),
        {{"--teacher", "M", "A TorchScript file, or a .yaml file that names one. Its code is run."},
         {"--teacher-weights", "W", "A checkpoint to load into the teacher"},
         {"--teacher-root", "P", "The subtree of that checkpoint that holds the weights"},
         {"--teacher-output", "NAME", "The one output of the teacher, or of the stored ones, that counts"},
         {"--input", "FILE", "Input tensors, whose first axis counts the samples"},
         {"--input-key", "[ARG=]KEY", "Take only this tensor of the file, for this argument of the model",
          Any},
         {"--input-shape", "[ARG=]SHAPE",
          "Random input, such as 8,3,224,224, or 8,16:1000 for integers below 1000", Any},
         {"--seed", "N", "For all that is random (default 0)"},
         {"--batch-size", "N", "Samples that go through a model at once (default 32)"},
         {"--device", "DEVICE", "Where models run, whatever their files say: auto, cpu, cuda or cuda:N"}});
    return own;
}

std::vector<Parameter> withStudentParameters(std::vector<Parameter> own)
{
    own = withTeacherParameters(std::move(own));
    own.insert(
        own.end(),
        {{"--student", "M", "A TorchScript file, or a .yaml file that names one. Its code is run.", Required},
         {"--student-weights", "W", "A checkpoint to load into the student"},
         {"--student-root", "P", "The subtree of that checkpoint that holds the weights"},
         {"--student-output", "NAME", "The one output of the student that counts"},
         {"--student-input", "FILE", "The same samples as the student takes them, as at another resolution"},
         {"--student-input-key", "[ARG=]KEY", "As --input-key, for that file", Any},
         {"--source", "S", "Take the student's weights from the plan of converting this checkpoint", Any},
         {"--target", "T", "That plan's target (default: the student's own tensors)"}});
    return withPlanParameters(std::move(own));
}

Trial trialFrom(const Arguments &arguments, const Context &context)
{
    checkCombinations(arguments);
    compute::useOnly(arguments.text("--device", "auto"));
    Trial trial{.batchSize = wholeNumber(arguments, "--batch-size", Trial().batchSize, 1)};
    const std::int64_t seed = wholeNumber(arguments, "--seed", 0, 0);
    const std::string input = arguments.text("--input", arguments.text("--expect"));
    if (arguments.has("--teacher")) {
        trial.teacher = modelFrom(arguments, "--teacher");
    } else {
        trial.expected = arguments.text("--expect", input);
        trial.expectedKey = arguments.text("--teacher-output");
    }

    if (arguments.has("--input-shape"))
        trial.samples = randomSamples(arguments.all("--input-shape"), seed);
    else if (!input.empty())
        trial.samples = readSamples(input, arguments.all("--input-key"), context,
                                    input == trial.expected ? trial.expectedKey : "");
    else
        throw Error("give the inputs with --input FILE, or ask for random ones with --input-shape");
    if (arguments.has("--student-input"))
        trial.studentSamples =
            readSamples(arguments.text("--student-input"), arguments.all("--student-input-key"), context);

    if (arguments.has("--student"))
        trial.student = modelFrom(arguments, "--student");
    if (arguments.has("--source"))
        trial.student.plan =
            planRequestFrom(arguments, arguments.all("--source"), arguments.text("--target"), context);
    return trial;
}

std::int64_t wholeNumber(const Arguments &arguments, std::string_view name, std::int64_t fallback,
                         std::int64_t least)
{
    const std::optional<std::int64_t> number =
        arguments.has(name) ? parseInteger(arguments.text(name)) : fallback;
    if (!number || *number < least)
        throw Error(
            fmt::format("{} takes a whole number from {}, not '{}'", name, least, arguments.text(name)));
    return *number;
}

Context runContext(const Arguments &arguments, Context context, ProgressBar &bar)
{
    context.device = arguments.text("--device", "auto");
    context.onProgress = [&bar](std::int64_t done, std::int64_t total) {
        bar.update(done, total, "of the samples");
    };
    return context;
}

Value reportOn(const Trial &trial, const RunReport &report)
{
    printDiagnostics(report.diagnostics, trial.student.plan ? trial.student.plan->recipe.path : "");
    Value fields = Value::Map{{"samples", trial.samples.count},
                              {"teacher_device", textOrNull(report.teacherDevice)},
                              {"student_device", textOrNull(report.studentDevice)}};
    addDiagnostics(fields, report.diagnostics);
    return fields;
}

void addFigures(Value &report, const Agreement &agreement)
{
    report.set("max_abs", valueOrNull(agreement.maxAbs()));
    report.set("cosine", valueOrNull(agreement.cosine()));
    report.set("top1", valueOrNull(agreement.top1()));
}

} // namespace tensorgraft::cli
