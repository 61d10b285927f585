#include "core/run/trial.h"

#include "core/base/text.h"
#include "core/formats/format.h"
#include "core/run/binding.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

bool isInputFile(const Checkpoint &file, const Samples &samples)
{
    const auto ours = FileStamp::of(file.path());
    const auto theirs = samples.file ? FileStamp::of(samples.file->path()) : std::nullopt;
    return ours && theirs && ours->isSameFile(*theirs);
}

KeyedTensors storedOutputs(const Checkpoint &file, const Trial &trial, const ScriptModel &student)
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
        inputKeys = takenBy(trial.forStudent(), student.script().arguments(), student.name()).usedKeys;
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
    const auto add = [&](const ScriptModel &model) {
        std::ranges::copy(model.diagnostics(), std::back_inserter(diagnostics));
        std::ranges::copy(model.files(), std::back_inserter(files));
    };
    if (trial.teacher)
        add(teacher.emplace("teacher", *trial.teacher, context));
    if (who == Who::TeacherAlone)
        return;
    add(student.emplace("student", trial.student, context));
    if (!trial.teacher) {
        files.push_back(openCheckpoint(trial.expected, context));
        stored = storedOutputs(*files.back(), trial, *student);
    }
}

KeyedTensors Participants::teacherOutputs(const Trial &trial, const Context &context)
{
    if (teacher) {
        stored = teacher->outputsFor(trial.samples, trial.batchSize, context);
        teacherDevice = teacher->device();
        teacher.reset();
    }
    return stored;
}

} // namespace tensorgraft
