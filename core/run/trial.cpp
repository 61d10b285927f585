#include "core/run/trial.h"

#include "core/base/text.h"
#include "core/formats/format.h"
#include "core/plan/diagnostics.h"
#include "core/run/program/recorded.h"
#include "core/run/script_runner.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

bool isInputFile(const Checkpoint &file, const Samples &samples)
{
    const auto ours = FileStamp::of(file.path());
    const auto theirs = samples.file ? FileStamp::of(samples.file->path()) : std::nullopt;
    return ours && theirs && ours->isSameFile(*theirs);
}

KeyedTensors storedOutputs(const Checkpoint &file, const Trial &trial, const Runner &student)
{
    KeyedTensors stored = batchIn(file);
    KeyedTensors targets = within(stored, targetKey);
    if (!trial.expectedKey.empty()) {
        const bool isInTarget = within(stored, trial.expectedKey).empty() && !targets.empty();
        return chosenFrom(isInTarget ? targets : stored, trial.expectedKey, file.path(), "tensor");
    }
    if (!targets.empty())
        return targets;
    std::vector<std::string> inputKeys;
    if (isInputFile(file, trial.forStudent()))
        inputKeys = takenBy(trial.forStudent(), student.arguments(), student.name()).usedKeys;
    std::erase_if(stored, [&](const KeyedTensor &one) {
        return isWithin(one.name, inputKey) || std::ranges::count(inputKeys, one.name) > 0;
    });
    if (stored.empty())
        throw FileError(file.path(), "it has no 'target', nor any tensor but the inputs; give a teacher");
    return stored;
}

} // namespace

Participants::Participants(const Trial &trial, Who who, const Context &context)
{
    if (trial.forStudent().count != trial.samples.count) {
        throw FileError(trial.forStudent().origin,
                        fmt::format("it has {} for the student, and the teacher has {}",
                                    counted(trial.forStudent().count, "sample"), trial.samples.count));
    }
    for (const CheckpointPtr &file : {trial.samples.file, trial.forStudent().file}) {
        if (file)
            files.push_back(file);
    }
    const auto runnerOf = [&](const std::string &role, const ModelSpec &spec, const Samples &samples,
                              LoadedProgram &loaded) -> std::unique_ptr<Runner> {
        std::unique_ptr<Runner> runner;
        if (spec.program) {
            auto graph = std::make_unique<GraphRunner>(role, spec, context);
            if (!hasFatal(graph->diagnostics()))
                loaded = graph->loadedFor(samples, trial.batchSize, context);
            runner = std::move(graph);
        } else {
            runner = std::make_unique<ScriptRunner>(role, spec, context);
        }
        std::ranges::copy(runner->diagnostics(), std::back_inserter(diagnostics));
        std::ranges::copy(runner->files(), std::back_inserter(files));
        return runner;
    };
    LoadedPrograms loaded;
    if (const ProgramPtr trace = trial.teacher ? trial.teacher->program : nullptr;
        trace && trace->isRecorded()) {
        stored = recordingOf(*trace).outputs;
        if (!trial.teacher->output.empty())
            stored = chosenFrom(stored, trial.teacher->output, "the teacher", "output");
        loaded.teacher = {.program = trace, .inputs = recordedAt(trace->graph.inputs, trace->runs.front())};
        files.push_back(trace->weights.checkpoint());
    } else if (trial.teacher) {
        teacher = runnerOf("teacher", *trial.teacher, trial.samples, loaded.teacher);
    }
    if (who == Who::TeacherAlone)
        return;
    student = runnerOf("student", trial.student, trial.forStudent(), loaded.student);
    if (loaded.teacher.program && loaded.student.program)
        programs = std::move(loaded);
    if (!trial.teacher) {
        files.push_back(openCheckpoint(trial.expected, context));
        stored = storedOutputs(*files.back(), trial, *student);
    }
}

KeyedTensors Participants::teacherOutputs(const Trial &trial, const Context &context)
{
    if (teacher) {
        stored = teacher->outputsFor(trial.samples, trial.batchSize, context);
        unloadTeacher();
    }
    return stored;
}

void Participants::unloadTeacher()
{
    teacherDevice = teacher->device();
    teacher.reset();
}

} // namespace tensorgraft
