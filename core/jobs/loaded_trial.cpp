#include "core/jobs/loaded_trial.h"

#include "core/compute/compute.h"
#include "core/jobs/trial_config.h"
#include "core/jobs/writing.h"
#include "core/plan/diagnostics.h"

#include <fmt/core.h>
#include <set>

namespace tensorgraft::jobs {
namespace {

ModelSpec specOf(const TrialRequest::Model &model, std::string_view role, const std::string &device)
{
    ModelSpec spec = readModelSpec(model.path);
    spec.overrideWeights(model.weights);
    spec.overrideDevice(device);
    spec.root = model.root.empty() ? spec.root : model.root;
    spec.output = model.output;
    if (!spec.root.empty() && spec.weights.empty())
        throw Error(fmt::format("--{0}-root needs --{0}-weights", role));
    return spec;
}

Trial trialOf(const TrialRequest &request, const Context &context)
{
    Trial trial{.batchSize = request.batchSize};
    if (!request.teacher.path.empty()) {
        trial.teacher = specOf(request.teacher, "teacher", request.device);
    } else {
        trial.expected = request.expected.empty() ? request.inputs.file : request.expected;
        trial.expectedKey = request.teacher.output;
    }
    const auto samplesFrom = [&](const TrialRequest::Inputs &inputs) {
        if (inputs.images)
            return samplesOf({{"", inputs.images}}, "the images");
        if (!inputs.shapes.empty())
            return randomSamples(inputs.shapes, request.seed);
        return readSamples(inputs.file, inputs.keys, context,
                           inputs.file == trial.expected ? trial.expectedKey : "");
    };
    if (request.inputs.images || !request.inputs.shapes.empty() || !request.inputs.file.empty())
        trial.samples = samplesFrom(request.inputs);
    if (request.studentInputs.images || !request.studentInputs.file.empty())
        trial.studentSamples = samplesFrom(request.studentInputs);
    if (!request.student.path.empty())
        trial.student = specOf(request.student, "student", request.device);
    trial.student.plan = request.plan;
    return trial;
}

/// The content is ours, so a format that cannot hold it is a wrong choice of output, as an unknown extension
/// is.
Conversion possibleConversionOf(const CheckpointPtr &content, const OutputRequest &output)
{
    Conversion conversion = conversionOf(content, output);
    if (const auto fatal = std::ranges::find_if(conversion.diagnostics, isFatal);
        fatal != conversion.diagnostics.end())
        throw FileError(output.path, fatal->message);
    return conversion;
}

} // namespace

Policy policyOf(const TrialRequest &request)
{
    Policy policy = request.plan ? Policy(*request.plan) : Policy();
    policy.allow(request.allow);
    return policy;
}

LoadedTrial::LoadedTrial(const TrialRequest &request, Participants::Who who, Log &log, InputsFor purpose)
    : m_log(log), m_trial(trialOf(request, log.context())), m_inputFiles(request.alsoOpen)
{
    compute::checkDevice(log.context().device);
    m_inputFiles.others.insert(m_inputFiles.others.end(), {request.teacher.path, request.student.path,
                                                           request.plan ? request.plan->recipe.path : ""});
    ModelOptions building = request.building;
    building.seed = request.seed;
    if (request.teacher.trustsCode && m_trial.teacher)
        building.trustedFolders.push_back(m_trial.teacher->script);
    if (request.student.trustsCode)
        building.trustedFolders.push_back(m_trial.student.script);
    const Trial unopened = m_trial;
    const auto load = [&](const TrialConfig &config) {
        m_models.reset();
        m_trial = unopened;
        config.applyTo(m_trial.student);
        openPrograms(m_trial, building, purpose, log.context());
        m_models.emplace(m_trial, who, log.context());
    };
    Diagnostics ofConfig;
    if (!log.attempt([&] {
            TrialConfig config(unopened.student, log);
            load(config);
            if (m_models->student && config.takeStudentAsTarget(m_trial.student, m_models->student->plan()))
                load(config);
            ofConfig = config.diagnostics();
        }))
        return;
    log.add(ofConfig);
    const bool namesRoot =
        (m_trial.teacher && !m_trial.teacher->root.empty()) || !m_trial.student.root.empty() ||
        (request.plan && !wantedRoots(request.plan->sourceRoot, request.plan->recipe.sourceRoots).empty());
    std::set<std::string> seen;
    for (const CheckpointPtr &file : m_models->files) {
        m_inputFiles.checkpoints.push_back(file);
        // What concerns only training state is no reason to stop.
        if (seen.insert(file->path()).second)
            log.add(namesRoot ? findingsIn(*file) : findingsIn(Rooted(file)));
    }
    log.add(m_models->diagnostics);
}

void LoadedTrial::checkOutput(const CheckpointPtr &like, const OutputRequest &output) const
{
    Conversion conversion = possibleConversionOf(like, output);
    guardConversion(conversion, m_inputFiles);
    std::ranges::move(checkOtherWeights(conversion, nullptr), std::back_inserter(conversion.diagnostics));
    // The rest is said when it is written.
    std::erase_if(conversion.diagnostics,
                  [&](const Diagnostic &one) { return !m_log.policy().judged(one).isProblem(); });
    m_log.add(conversion.diagnostics);
}

bool LoadedTrial::save(const CheckpointPtr &content, const OutputRequest &output, std::stop_token stop) const
{
    Conversion conversion = possibleConversionOf(content, output);
    checkWriting(conversion, m_inputFiles, nullptr, m_log);
    return !write(conversion, m_inputFiles, m_log,
                  {.stop = std::move(stop), .onDiagnostic = m_log.context().onDiagnostic})
                .empty();
}

void LoadedTrial::fill(TrialResult &result, bool hasStudentRun) const
{
    result.diagnostics = m_log.diagnostics();
    result.recipePath = m_trial.student.plan ? m_trial.student.plan->recipe.path : "";
    result.samples = m_trial.samples.count;
    result.teacherDevice = m_models ? m_models->teacherDevice : "";
    result.studentDevice = hasStudentRun ? m_models->student->device() : "";
}

} // namespace tensorgraft::jobs
