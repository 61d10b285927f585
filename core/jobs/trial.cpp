#include "core/jobs/trial.h"

#include "core/base/diagnostic_report.h"
#include "core/jobs/model_options.h"

namespace tensorgraft::jobs {
namespace {

void checkCombinations(const Options &options)
{
    options.checkNeeds("--teacher-weights", "--teacher");
    options.checkNeeds("--teacher-root", "--teacher");
    options.checkNeeds("--student-input-key", "--student-input");
    for (const char *option : {"--recipe", "--set", "--root", "--target", "--target-root", "--variant"})
        options.checkNeeds(option, "--source");

    options.checkNotBoth("--teacher", "--expect");
    options.checkNotBoth("--input", "--input-shape");
    options.checkNotBoth("--input-key", "--input-shape");
    for (const char *option : {"--input", "--input-shape", "--expect"})
        options.checkNotBoth("--prompt", option);
    if (!options.has("--expect"))
        options.checkNeeds("--input-key", "--input");
    if (options.has("--student-input") && !options.has("--input-shape") && !options.has("--expect"))
        options.checkNeeds("--student-input", "--input");
    options.checkNotBoth("--source", "--student-weights");
    options.checkNotBoth("--source", "--student-root");
}

/// `option` is `--teacher` or `--student`.
TrialRequest::Model modelFrom(const Options &options, const std::string &option)
{
    return {options.text(option), options.text(option + "-weights"), options.text(option + "-root"),
            options.text(option + "-output")};
}

} // namespace

TrialRequest trialRequestFrom(const Options &options, const Context &context)
{
    checkCombinations(options);

    TrialRequest request{
        .teacher = modelFrom(options, "--teacher"),
        .expected = options.text("--expect"),
        .student = modelFrom(options, "--student"),
        .inputs = {options.text("--input", options.text("--expect")), options.all("--input-key"),
                   options.all("--input-shape")},
        .studentInputs = {options.text("--student-input"), options.all("--student-input-key")},
        .device = options.text("--device"),
        .seed = options.wholeNumber("--seed", 0, 0),
        .batchSize = options.wholeNumber("--batch-size", TrialRequest().batchSize, 1),
        .allow = options.all("--allow"),
        .building = modelOptionsFrom(options)};
    if (options.has("--source"))
        request.plan = openPlanRequest(options, "--source", "--target", context);
    return request;
}

Value TrialResult::json() const
{
    Value report = Value::Map{{"samples", samples},
                              {"teacher_device", textOrNull(teacherDevice)},
                              {"student_device", textOrNull(studentDevice)}};
    addDiagnostics(report, diagnostics);
    return report;
}

void addFigures(Value &report, const Agreement &agreement)
{
    report.set("max_abs", valueOrNull(agreement.maxAbs()));
    report.set("cosine", valueOrNull(agreement.cosine()));
    report.set("top1", valueOrNull(agreement.top1()));
}

} // namespace tensorgraft::jobs
