#include "core/run/trial_programs.h"

#include "core/run/export/model_name.h"
#include "core/run/program/fresh_inputs.h"
#include "core/run/program/recorded.h"

#include <numeric>

namespace tensorgraft {
namespace {

constexpr std::int64_t madeForTraining = 512;

ModelRequest requestFor(const ModelSpec &spec)
{
    return {spec.script, !spec.plan && spec.weights.empty(), spec.replacedFiles, spec.replacedWeights};
}

/// A folder or a name, whose graph is exported for whatever inputs there are.
bool isBuilt(const ModelSpec &spec)
{
    const ModelKind kind = kindOfModel(spec.script);
    return kind != ModelKind::Package && kind != ModelKind::Trace;
}

KeyedTensors firstBatchOf(const Samples &samples, std::int64_t batchSize)
{
    std::vector<std::int64_t> indices(std::min(samples.count, batchSize));
    std::iota(indices.begin(), indices.end(), 0);
    return indices.empty() ? KeyedTensors() : samples.subset(indices).inputs;
}

/// The exporter chooses the arguments and the layout for the inputs that it is given. So that later batches
/// go the same way, a built model takes them from a program that has these inputs and nothing else.
ProgramPtr takingOnly(const KeyedTensors &batch, const std::string &origin)
{
    Program program{.name = origin,
                    .weights = Rooted(std::make_shared<Checkpoint>(contentsOf(KeyedTensors()))),
                    .examples = batch};
    for (const auto &[name, tensor] : batch) {
        program.graph.inputs.push_back({name, static_cast<compute::ValueId>(program.graph.values.size())});
        program.graph.values.push_back({.dtype = tensor->dtype(), .shape = tensor->shape()});
    }
    return std::make_shared<Program>(std::move(program));
}

Samples samplesFrom(const Program &program, const ModelOptions &options, InputsFor purpose)
{
    Samples call =
        program.isRecorded()
            ? recordingOf(program).inputs
            : oneCallWith(options.prompt.empty() ? tellingInputs(program, options.seed) : program.examples,
                          "the inputs made for " + program.name);
    if (purpose == InputsFor::Comparing || !call.isOneCall)
        return call;
    if (program.isRecorded() || !countSamples(call.inputs, call.count))
        throw FileError(
            program.name,
            "no first axis counts the samples in all its inputs and outputs, so it cannot teach by them");
    std::vector<KeyedTensors> batches = {call.inputs};
    while (std::ssize(batches) * call.count < madeForTraining)
        batches.push_back(freshInputs(call.inputs, options.seed ^ (std::ssize(batches) << 32)));
    return samplesOf(joinedBatches(batches), call.origin);
}

} // namespace

void openPrograms(Trial &trial, ModelOptions options, InputsFor purpose, const Context &context)
{
    ModelSpec *teacher = trial.teacher && namesModel(trial.teacher->script) ? &*trial.teacher : nullptr;
    ModelSpec *student =
        !trial.student.script.empty() && namesModel(trial.student.script) ? &trial.student : nullptr;
    const bool hasInputs = !trial.samples.inputs.empty();
    if (!hasInputs && !teacher && !student)
        throw Error("give the inputs with --input FILE, or ask for random ones with --input-shape; a "
                    "TorchScript file has none");

    options.inputs = firstBatchOf(trial.samples, trial.batchSize);
    const bool sharesInputs = teacher && student && !trial.studentSamples &&
                              (!hasInputs || (isBuilt(*teacher) && isBuilt(*student)));
    if (sharesInputs) {
        const ProgramPair pair = openModelPair(requestFor(*teacher), requestFor(*student), options, context);
        teacher->program = pair.teacher;
        student->program = pair.student;
    } else {
        if (teacher)
            teacher->program = openModelProgram(requestFor(*teacher), options, context);
        options.inputs = firstBatchOf(trial.forStudent(), trial.batchSize);
        if (student)
            student->program = openModelProgram(requestFor(*student), options, context);
    }

    if (student && student->program->isRecorded())
        throw FileError(student->script, "a stored trace cannot be run, so it can only be the teacher");
    if (teacher && teacher->program->isRecorded() && (hasInputs || !teacher->weights.empty()))
        throw FileError(teacher->script,
                        "a stored trace cannot be run, so it takes no other inputs or weights");
    for (ModelSpec *spec : {teacher, student}) {
        const Samples &given = spec == teacher ? trial.samples : trial.forStudent();
        if (spec && isBuilt(*spec) && !given.inputs.empty())
            spec->takesInputsOf = takingOnly(firstBatchOf(given, trial.batchSize), given.origin);
    }
    if (!hasInputs)
        trial.samples = samplesFrom(*(teacher ? teacher : student)->program, options, purpose);
    if (!sharesInputs || hasInputs)
        return;
    // Two files may have been exported for batches of different sizes, and each then takes the samples in its
    // own.
    const std::int64_t exportedFor = oneCallWith(teacher->program->examples, {}).count;
    if (isBuilt(*student) || exportedFor == oneCallWith(student->program->examples, {}).count)
        student->takesInputsOf = teacher->program;
    else if (countSamples(trial.samples.inputs, trial.samples.count))
        trial.samples.isOneCall = false;
}

} // namespace tensorgraft
