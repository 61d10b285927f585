#include "core/run/export/exporter.h"

#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/run/export/child_process.h"
#include "core/run/export/description.h"
#include "core/run/export/handed_graph.h"
#include "core/run/export/model_name.h"
#include "core/run/export/trace.h"
#include "core/run/program/open_program.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <sys/wait.h>

namespace tensorgraft {
namespace {

constexpr std::int64_t maxInputBytes = std::int64_t{1} << 30;
constexpr std::int64_t maxAnswerBytes = std::int64_t{1} << 30;
constexpr std::int64_t shownLogBytes = 400;

/// Appends their elements to `bytes`.
Value tableOf(const KeyedTensors &tensors, std::string &bytes, const Context &context)
{
    Value::List table;
    for (const KeyedTensor &one : tensors) {
        if (one.tensor->bytes() > maxInputBytes - std::ssize(bytes))
            throw Error(
                fmt::format("one batch of inputs is over the limit of {}", formatBytes(maxInputBytes)));
        table.push_back(tableEntryOf(one));
        table.back().set("offset", bytes.size());
        const Buffer elements = one.tensor->readAll(context);
        bytes.append(elements.as<char>().data(), elements.as<char>().size());
    }
    return table;
}

/// With the offsets that writeElements() gives them.
Value tableOfWeights(const KeyedTensors &tensors)
{
    Value::List table;
    std::int64_t offset = 0;
    for (const KeyedTensor &one : tensors) {
        table.push_back(tableEntryOf(one));
        table.back().set("offset", offset);
        offset += one.tensor->bytes();
    }
    return table;
}

void writeElements(const std::string &path, const KeyedTensors &tensors, const Context &context)
{
    std::ofstream file(path, std::ios::binary);
    for (const KeyedTensor &one : tensors) {
        context.throwIfStopped();
        const Buffer elements = one.tensor->readAll(context);
        file.write(elements.as<char>().data(), elements.size());
    }
    file.close();
    if (!file)
        throwSystemError(path, "write it");
}

bool isTrusted(const ModelToBuild &model, const ModelOptions &options)
{
    return options.trustRemoteCode ||
           std::ranges::any_of(options.trustedFolders, [&](const std::string &folder) {
               std::error_code absent;
               return std::filesystem::equivalent(folder, model.request.model, absent);
           });
}

Value requestFor(const ModelToBuild &model, const ModelOptions &options, std::string &bytes,
                 const Context &context)
{
    // A folder's weights stay where they are, so one graph serves with and without them.
    Value request = Value::Map{{"name", model.request.model},
                               {"kind", model.kind},
                               {"needs_weights", model.request.needsWeights && !model.folder},
                               {"trust_remote_code", isTrusted(model, options)}};
    if (!model.request.replacedFiles.empty())
        request.set("replaced_files", model.request.replacedFiles);
    if (model.opened)
        request.set("examples", tableOf(model.opened->examples, bytes, context));
    if (model.folder && model.folder->weights())
        request.set("keys", tableOfWeights(model.folder->loadedTensors()));
    return request;
}

void writeWhole(const std::string &path, std::string_view bytes)
{
    std::ofstream file(path, std::ios::binary);
    file << bytes;
    file.close();
    if (!file)
        throwSystemError(path, "write it");
}

std::string lastLineOf(const std::string &path)
{
    const FilePtr file = File::open(path);
    const std::int64_t length = std::min(file->size(), shownLogBytes);
    const std::string end(trimmed(file->readText(file->size() - length, length)));
    return end.substr(end.rfind('\n') + 1);
}

[[noreturn]] void throwFailure(const std::string &python, int status, const WorkFolder &work)
{
    if (FileStamp::of(work / "error.txt"))
        throw Error(readSmallFile(work / "error.txt", maxAnswerBytes));
    const std::string how = !WIFSIGNALED(status) ? fmt::format("it ended with status {}", WEXITSTATUS(status))
                            : WTERMSIG(status) == SIGKILL
                                ? "it was killed, perhaps for want of memory"
                                : fmt::format("it crashed ({})", ::strsignal(WTERMSIG(status)));
    const std::string said = lastLineOf(work / "log.txt");
    throw FileError(python,
                    fmt::format("{} before it had built the model{}{}; --python names the interpreter, "
                                "which needs Python 3.10 and torch 2.8 or later",
                                how, said.empty() ? "" : ", and last said: ", said));
}

} // namespace

ModelToBuild modelToBuild(const ModelRequest &request, const Context &context)
{
    const std::string &name = request.model;
    switch (kindOfModel(name)) {
    case ModelKind::Package:
        return {
            request, "graph", {}, isHandedGraph(name) ? openHandedGraph(name) : openProgram(name, context)};
    case ModelKind::Trace: return {request, "graph", {}, openTrace(name, context)};
    case ModelKind::Timm: return {request, "timm"};
    case ModelKind::Torchvision: return {request, "torchvision"};
    case ModelKind::PythonFile: File::open(name.substr(0, name.rfind(':'))); return {request, "file"};
    case ModelKind::Folder: {
        LibraryFolder folder(name, context);
        if (request.replacedWeights)
            folder.replaceWeights(request.replacedWeights->contents());
        if (request.needsWeights && !folder.weights())
            throw FileError(name, "it has a config, but no weights");
        return {request, folder.library() + " folder", folder};
    }
    case ModelKind::None: break;
    }
    throw FileError(name,
                    fmt::format("{}; a model is a folder of transformers, timm or diffusers, timm:NAME, "
                                "torchvision:NAME, FILE.py:NAME, a .pt2 file or a stored trace",
                                FileStamp::of(name) ? "it has no code to run" : "there is no such file"));
}

KeyedTensors ExporterAnswer::tensorsOf(std::size_t program, const std::string &owner) const
{
    const Value &described = programs().at(program);
    return tensorsOfTable(described.at("tensors"), described.at("ties"), data, owner);
}

ExporterAnswer askExporter(ExporterTask task, const std::vector<ModelToBuild> &models,
                           const ModelOptions &options, const Context &context)
{
    const std::string python = findProgram(options.python);
    if (python.empty())
        throw FileError(options.python,
                        "there is no such program, and building a model needs Python; name an "
                        "interpreter that has torch with --python");
    std::string inputs;
    Value::List described;
    for (const ModelToBuild &model : models)
        described.push_back(requestFor(model, options, inputs, context));
    const std::string script = resourcePath("export/run.py");
    const std::string request =
        toJson(Value::Map{{"task", task == ExporterTask::Export ? "export" : "record"},
                          {"models", std::move(described)},
                          {"inputs", tableOf(options.inputs, inputs, context)},
                          {"prompt", options.prompt},
                          {"seed", options.seed},
                          {"python", python}});
    std::error_code gone;
    const std::string key =
        hashOf(joinText({request, hashOf(inputs), script, std::filesystem::current_path(gone)}, "\n"));
    if (std::optional<ExportedFiles> cached = findCached(key, context))
        return {std::move(*cached)};

    const WorkFolder work;
    writeWhole(work / "request.json", request);
    writeWhole(work / "inputs.bin", inputs);
    if (const std::optional<LibraryFolder> &folder = models.front().folder;
        folder && task == ExporterTask::Record)
        writeElements(work / "weights.bin", folder->loadedTensors(), context);
    // -B leaves no bytecode beside the user's code, or ours.
    const int status = runChild({python, "-B", script, work.path()}, work / "log.txt", context);
    if (status != 0 || !FileStamp::of(work / "answer.json"))
        throwFailure(python, status, work);
    ExporterAnswer answer{
        {parseJson(readSmallFile(work / "answer.json", maxAnswerBytes)), File::open(work / "data.bin")}};
    if (const Value &listing = answer.json.at("depends_on"); !listing.isNull())
        answer.dependencies = std::make_shared<const Dependencies>(listing);
    addToCache(key, answer, work / "data.bin", work, context);
    return answer;
}

} // namespace tensorgraft
