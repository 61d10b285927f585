#include "core/jobs/prove.h"

#include "core/base/text.h"
#include "core/compute/compute.h"
#include "core/jobs/plain_match.h"
#include "core/jobs/policy.h"
#include "core/jobs/save.h"
#include "core/plan/diagnostics.h"
#include "core/run/model_file.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {
namespace {

using Severity = Diagnostic::Severity;

/// The relative error of the outputs up to which other code still counts as the same model.
constexpr double slightError = 1e-3;

} // namespace

void runOnDevice(const ProgramPair &pair, const ProveRequest &request, std::string &device,
                 const Context &context, const std::function<void(const ProofRequest &)> &work)
{
    ProofRequest proof{*pair.teacher,
                       *pair.student,
                       pair.studentAtTeachersSize.get(),
                       request.matching,
                       compute::gpuFor(context.device),
                       request.models.options.seed,
                       std::chrono::duration<double>(request.timeLimit)};
    try {
        device = compute::deviceName(proof.gpu);
        work(proof);
    } catch (const compute::GpuOutOfMemory &) {
        context.warn("device", "the GPU is out of memory, so the models run on the CPU instead");
        proof.gpu = compute::onCpu;
        device = compute::deviceName(proof.gpu);
        work(proof);
    }
}

Diagnostics diagnosticsOf(const ProofReport &report)
{
    Diagnostics all;
    std::vector<std::string> code;
    std::string stop;
    for (const Divergence &divergence : report.divergences) {
        if (divergence.cause == Divergence::Cause::Code)
            code.push_back(divergence.describe());
        else
            stop = fmt::format("; {}{}", divergence.describe(),
                               divergence.suspects.empty()
                                   ? ""
                                   : " (suspects: " + joinText(divergence.suspects, ", ") + ")");
    }
    if (!report.failure.empty()) {
        all.push_back({Severity::Problem, "unproved",
                       fmt::format("the search found {} of {}, and {}{}", report.proved,
                                   counted(report.proved + std::ssize(report.unproved), "weight"),
                                   report.failure, stop)});
        for (const std::string &difference : code)
            all.push_back({Severity::Note, "code", difference});
        return all;
    }
    if (!code.empty())
        all.push_back(
            {report.errorOfOwnCode <= slightError ? Severity::Warning : Severity::Problem, "code",
             fmt::format("{}. The weights are proved with the teacher's code; the student's own moves the "
                         "outputs by a relative {:.2g}",
                         joinText(code, "; "), report.errorOfOwnCode)});
    summarise(all, Severity::Problem, "doubt", report.unproved, "weight", "cannot be proved");
    if (report.pairedOutputs.empty() && report.unproved.empty())
        all.push_back({Severity::Problem, "doubt",
                       "the student computes only a part of the teacher, and has none of its outputs"});
    summarise(all, Severity::Warning, "dropped", report.onlyForOtherOutputs, "weight",
              "of the source, left out, led only to outputs that the student lacks");
    summarise(all, Severity::Note, "unread", report.unreadInSource, "tensor",
              "that the source's graph never reads");
    summarise(all, Severity::Note, "unread", report.unreadInTarget, "tensor",
              "that the target's graph never reads");
    summarise(all, Severity::Note, "output", report.outputsOnlyInTeacher, "output",
              "that only the teacher has");
    summarise(all, Severity::Note, "output", report.outputsOnlyInStudent, "output",
              "that only the student has");
    return all;
}

ProveRequest proveRequestFrom(const Options &options, std::string_view output)
{
    return {pairRequestFrom(options),
            matchRequestFrom(options, {}).options,
            options.amount("--time-limit", ProveRequest().timeLimit, Zero::Refused),
            options.all("--allow"),
            options.text(output),
            options.has("--force"),
            options.has("--device")};
}

void checkWithoutProof(const Options &options)
{
    for (const char *option : {"--teacher", "--student", "--input", "--prompt", "--python",
                               "--trust-remote-code", "--seed", "--device", "--time-limit"})
        options.checkNeeds(option, "--prove");
}

Value ProveOutcome::json() const
{
    Value::List outputs;
    for (const auto &[teacher, student] : report.pairedOutputs)
        outputs.emplace_back(Value::Map{{"teacher", teacher}, {"student", student}});
    for (const std::string &name : report.outputsOnlyInTeacher)
        outputs.emplace_back(Value::Map{{"teacher", name}, {"student", Value()}});
    for (const std::string &name : report.outputsOnlyInStudent)
        outputs.emplace_back(Value::Map{{"teacher", Value()}, {"student", name}});
    Value::List divergences;
    for (const Divergence &divergence : report.divergences)
        divergences.push_back(divergence.json());
    const bool hasFigures = report.failure.empty() && !report.pairedOutputs.empty();
    Value all = MatchOutcome::json();
    all.set("proved", isProved());
    all.set("proof", Value::Map{{"weights", report.proved},
                                {"unproved", Value::listOf(report.unproved)},
                                {"unread_in_source", Value::listOf(report.unreadInSource)},
                                {"unread_in_target", Value::listOf(report.unreadInTarget)},
                                {"outputs", std::move(outputs)},
                                {"inputs", report.inputs},
                                {"error", hasFigures ? Value(report.error) : Value()},
                                {"error_of_own_code",
                                 hasFigures ? Value(std::max(report.error, report.errorOfOwnCode)) : Value()},
                                {"divergences", std::move(divergences)},
                                {"trials", report.trials},
                                {"device", textOrNull(device)}});
    return all;
}

ProveOutcome run(const ProveRequest &request, const Context &context)
{
    const PairRequest &given = request.models;
    Context onDevice = context;
    if (!request.overridesDevice)
        onDevice.device = deviceOfModelFiles(given, context.device);
    compute::checkDevice(onDevice.device);
    Log log(Policy(request.allow), std::move(onDevice), Log::OnProblem::Continue);
    const PairRequest models = withModelFilesRead(given);
    InputFiles inputs;
    for (const std::string &name :
         {given.source.path, given.source.code, given.target.path, given.target.code}) {
        if (namesModelFile(name))
            inputs.others.push_back(name);
    }
    for (const std::string &model :
         {models.source.path, models.source.code, models.target.path, models.target.code}) {
        if (const std::size_t end = model.rfind(".py:"); end != std::string::npos)
            inputs.others.push_back(model.substr(0, end + 3));
    }
    if (!request.output.empty())
        guardFile(request.output, request.force, inputs);
    const ProgramPair pair = openPair(models, inputs.checkpoints, log.context());
    if (!request.output.empty())
        guardFile(request.output, request.force, inputs);

    ProveOutcome outcome{{{}, pair.teacher->weights, pair.student->weights, request.output}};
    outcome.inputs = inputs;
    log.add(problemsOfMatching(outcome.source));
    log.add(problemsOfMatching(outcome.target));
    if (!log.hasProblems()) {
        runOnDevice(pair, request, outcome.device, log.context(),
                    [&](const ProofRequest &proof) { outcome.report = prove(proof, log.context()); });
        outcome.found = std::move(outcome.report.found);
        showAsStored(outcome.found, outcome.source, outcome.target, context);
        outcome.recipe = formatMatch(outcome.found, outcome.source, outcome.target, context);
        if (!request.output.empty())
            saveFile(request.output, outcome.recipe, request.force, inputs);
        outcome.isWritten = !request.output.empty();
        log.add(diagnosticsOf(outcome.report));
        Diagnostics others = outcome.report.failure.empty() ? problemsOf(outcome.found) : Diagnostics();
        std::erase_if(others, [&](const Diagnostic &one) {
            return one.kind == "doubt" && !outcome.report.unproved.empty();
        });
        log.add(others);
    }
    outcome.diagnostics = log.diagnostics();
    return outcome;
}

} // namespace tensorgraft::jobs
