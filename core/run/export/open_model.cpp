#include "core/run/export/open_model.h"

#include "core/run/export/description.h"
#include "core/run/export/exporter.h"
#include "core/run/program/functional.h"

#include <algorithm>

namespace tensorgraft {
namespace {

/// A folder's weights are the folder, unless the exporter has had to make them up.
CheckpointPtr weightsOf(const ModelToBuild &model, const KeyedTensors &made)
{
    if (made.empty() && model.folder && model.folder->weights())
        return model.folder->weights();
    Contents contents = contentsOf(made);
    if (model.folder)
        return model.folder->holding(std::move(contents));
    return std::make_shared<Checkpoint>(std::move(contents), model.request.model);
}

ProgramPtr programOf(const ModelToBuild &model, const ExporterAnswer &answer, std::size_t index)
{
    if (model.opened)
        return model.opened;
    const std::string &name = model.request.model;
    try {
        const KeyedTensors tensors = answer.tensorsOf(index, name);
        Program program =
            programFrom(name, answer.programs()[index].at("graph"), tensors,
                        Rooted(weightsOf(model, within(tensors, weightsKey)), {std::string(wholeFile)}));
        makeFunctional(program.graph);
        widenToFloat32(program.graph);
        return std::make_shared<Program>(std::move(program));
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw FileError(name, error.what());
    }
}

/// Of one model, only the teacher.
ProgramPair programsOf(const std::vector<ModelToBuild> &models, const ModelOptions &options,
                       const Context &context)
{
    const bool areOpen =
        std::ranges::all_of(models, [](const ModelToBuild &one) { return one.opened != nullptr; });
    if (areOpen && !options.prompt.empty())
        throw FileError(models.front().request.model, "it has no tokenizer for --prompt; give --input");
    const ExporterAnswer answer =
        areOpen ? ExporterAnswer() : askExporter(ExporterTask::Export, models, options, context);
    std::vector<ProgramPtr> programs(areOpen ? models.size() : answer.programs().size());
    for (std::size_t i = 0; i < programs.size(); ++i)
        programs[i] = programOf(models[std::min(i, models.size() - 1)], answer, i);
    programs.resize(3);
    return {programs[0], programs[1], programs[2], answer.dependencies};
}

} // namespace

ProgramPtr openModelProgram(const ModelRequest &request, const ModelOptions &options, const Context &context)
{
    return programsOf({modelToBuild(request, context)}, options, context).teacher;
}

ProgramPair openModelPair(const ModelRequest &teacher, const ModelRequest &student,
                          const ModelOptions &options, const Context &context)
{
    return programsOf({modelToBuild(teacher, context), modelToBuild(student, context)}, options, context);
}

} // namespace tensorgraft
