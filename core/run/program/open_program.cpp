#include "core/run/program/open_program.h"

#include "core/base/text.h"
#include "core/formats/pt2/graph_reader.h"
#include "core/formats/pt2/package.h"
#include "core/io/folder.h"
#include "core/model/model.h"
#include "core/run/program/fresh_inputs.h"
#include "core/run/program/functional.h"

#include <algorithm>
#include <fmt/core.h>

namespace tensorgraft {
namespace {

KeyedTensors examplesFor(const compute::Graph &graph, const Tensors &saved)
{
    const auto fits = [&](const compute::Graph::Port &input, const TensorPtr &tensor) {
        const compute::GraphValue &value = graph.values[input.value];
        return tensor->hasData() && tensor->dtype() == value.dtype && tensor->shape() == value.exportedShape;
    };
    const bool areSaved = std::ranges::equal(graph.inputs, saved, fits);
    KeyedTensors examples;
    for (const auto &[name, id] : graph.inputs) {
        const compute::GraphValue &value = graph.values[id];
        examples.push_back(
            {name, areSaved ? saved[examples.size()] : inputOfShape(name, value.dtype, value.exportedShape)});
    }
    return examples;
}

} // namespace

ProgramPtr openProgram(const std::string &path, const Context &context)
{
    const CheckpointPtr file = openModel(path, context);
    try {
        const pt2::Package package(file->folder()->openTrusted(path));
        if (package.models().size() > 1)
            throw Error(
                fmt::format("it holds several models ({}); save one by itself", listSome(package.models())));
        const std::string &model = package.models().front();
        Program program{.name = path,
                        .graph = pt2::readGraph(package.graph(model)),
                        .weights = Rooted(file, {std::string(wholeFile)})};
        for (auto &[key, tensor] : tensorsIn(Checkpoint(package.constants(model))))
            program.constants[key] = std::move(tensor);
        program.examples = examplesFor(program.graph, package.exampleInputs(model));
        putInEvaluationMode(program.graph);
        makeFunctional(program.graph);
        return std::make_shared<Program>(std::move(program));
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw FileError(path, error.what());
    }
}

} // namespace tensorgraft
