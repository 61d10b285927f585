#include "core/jobs/diagnosis.h"

#include "core/compute/compute.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {
namespace {

/// The program, with the tensors that it ran with as its own.
Program asLoaded(const LoadedProgram &loaded)
{
    Program program = *loaded.program;
    KeyedTensors state;
    for (const compute::Graph::Stored &stored : program.graph.stored) {
        const auto found = loaded.weights.find(stored.key);
        if (found != loaded.weights.end() && stored.kind != compute::Graph::Stored::Kind::Constant)
            state.push_back({stored.key, found->second});
    }
    program.weights = Rooted(std::make_shared<Checkpoint>(contentsOf(state)), {std::string(wholeFile)});
    return program;
}

std::string ruleOf(const std::string &key, const LoadedProgram &student, const Trial &trial)
{
    const PlannedTensor *planned = student.plan->find(key);
    if (!planned)
        return "the student's own";
    if (planned->rule < 0 || !trial.student.plan)
        return planned->expression;
    const Recipe &recipe = trial.student.plan->recipe;
    return fmt::format("{}:{}: {}", recipe.path, recipe.rules[planned->rule].line, planned->expression);
}

} // namespace

Divergences diagnose(const Participants &models, const Trial &trial, double timeLimit, const Context &context)
{
    if (!models.programs)
        return {
            {.evidence =
                 "only models with a graph can be looked into, and TorchScript or stored outputs have none"}};
    const auto &[teacher, student] = *models.programs;
    const Program original = teacher.program->isRecorded() || trial.teacher->weights.empty()
                                 ? *teacher.program
                                 : asLoaded(teacher);
    const Program converted = asLoaded(student);
    Divergences found;
    try {
        found = findDivergences({original, converted, teacher.inputs, student.inputs,
                                 compute::gpuFor(models.student->device()),
                                 std::chrono::duration<double>(timeLimit)},
                                context);
    } catch (const Error &error) {
        // That they differ is known, and is the answer.
        return {{.evidence = fmt::format("they could not be looked into: {}", error.what())}};
    }
    if (found.empty())
        return {{.evidence = "on the first batch, in float32, they differ only by rounding"}};
    for (Divergence &divergence : found) {
        for (const std::string &key : student.plan ? divergence.suspects : std::vector<std::string>())
            divergence.rules.push_back(ruleOf(key, student, trial));
    }
    return found;
}

} // namespace tensorgraft::jobs
