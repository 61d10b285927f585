#include "core/run/export/trace.h"

#include "core/base/json.h"
#include "core/run/export/description.h"
#include "core/run/export/exporter.h"
#include "core/run/export/model_name.h"
#include "core/tensor/stored.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

constexpr std::string_view versionField = "tensorgraft_trace";
constexpr std::string_view version = "1";
constexpr std::string_view graphKey = "graph";
constexpr std::int64_t maxGraphBytes = 256'000'000;
constexpr std::int64_t headBytes = 256;

} // namespace

ProgramPtr traceIn(const CheckpointPtr &trace, const std::string &name, const Context &context)
{
    const Metadata &metadata = trace->contents().metadata;
    if (std::ranges::count(metadata, Metadata::value_type(versionField, version)) == 0)
        throw Error("it is a trace of another version of Tensorgraft; record it again");
    const Item *graph = trace->find(graphKey);
    if (!graph || !graph->isTensor() || graph->tensor()->bytes() > maxGraphBytes)
        throw Error("the trace has no graph, or one that is too large");
    const Buffer text = graph->tensor()->readAll(context);
    Program program = programFrom(name, parseJson({text.as<char>().data(), text.as<char>().size()}),
                                  tensorsIn(*trace), Rooted(trace, {std::string(weightsKey)}));
    if (!program.isRecorded())
        throw Error("the trace has no run");
    if (std::ranges::any_of(program.graph.nodes, [](const auto &node) { return node.results.empty(); }))
        throw Error("the trace has an op without a result");
    return std::make_shared<Program>(std::move(program));
}

bool isTrace(const std::string &path)
{
    try {
        // Our writer puts the metadata first.
        const FilePtr file = File::open(path);
        return file->readText(0, std::min(file->size(), headBytes))
                   .find(fmt::format("\"{}\":", versionField)) != std::string::npos;
    } catch (const Error &) {
        return false;
    }
}

ProgramPtr openTrace(const std::string &path, const Context &context)
{
    try {
        return traceIn(openModel(path, context), path, context);
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw FileError(path, error.what());
    }
}

RecordedModel recordTrace(const std::string &model, const ModelOptions &options, const Context &context)
{
    if (const ModelKind kind = kindOfModel(model); kind == ModelKind::Package || kind == ModelKind::Trace)
        throw FileError(model, "it is a graph already, and can be a teacher as it is");
    const std::vector<ModelToBuild> models = {modelToBuild({model}, context)};
    const ExporterAnswer answer = askExporter(ExporterTask::Record, models, options, context);
    KeyedTensors tensors = answer.tensorsOf(0, model);
    const std::string graph =
        toJson(answer.programs().front().at("graph"), JsonLayout::OneLine, NonFinite::AsPython);
    tensors.push_back(
        {std::string(graphKey), tensorInMemory(DType::UInt8, {std::ssize(graph)}, graph.data())});
    RecordedModel recording;
    if (const std::optional<LibraryFolder> &folder = models.front().folder) {
        recording.source = folder->weights();
        std::ranges::move(inside(weightsKey, folder->loadedTensors()), std::back_inserter(tensors));
    }
    if (within(tensors, weightsKey).empty())
        throw FileError(model, "it has no weights");
    Contents contents = contentsOf(tensors);
    contents.metadata.emplace_back(versionField, version);
    recording.content = std::make_shared<Checkpoint>(std::move(contents));
    recording.program = traceIn(recording.content, model, context);
    return recording;
}

} // namespace tensorgraft
