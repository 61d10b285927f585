#include "core/jobs/program_pair.h"

#include "core/base/text.h"
#include "core/checkpoint/buffers.h"
#include "core/io/file.h"
#include "core/jobs/inputs.h"
#include "core/model/model.h"
#include "core/run/model_file.h"
#include "core/run/samples.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::jobs {
namespace {

constexpr std::string_view kinds =
    "a .pt2 file, a folder of transformers, timm or diffusers, timm:NAME, torchvision:NAME or FILE.py:NAME";

/// A checkpoint and a root that are given beside a model file override it.
void readModelFile(ModelWithWeights &side)
{
    const std::string file = side.code.empty() ? side.path : side.code;
    if (!namesModelFile(file))
        return;
    const ModelSpec spec = readModelSpec(file);
    if (!namesModel(spec.script))
        throw FileError(file, fmt::format("a proof needs a graph, so its `script` must be {}", kinds));
    if (!spec.keep.empty())
        throw FileError(file,
                        "a proof takes all weights from one place, so leave out `keep`; buffers that the "
                        "weights lack stay the model's own anyway");
    if (!side.code.empty())
        side.code = spec.script;
    else if (spec.weights.empty())
        side.path = spec.script;
    else
        side = {spec.weights, spec.script, side.root.empty() ? spec.root : side.root};
}

/// `option` is what names the code of a bare checkpoint.
ModelRequest modelFor(const ModelWithWeights &side, const char *option, bool isSource)
{
    const std::string &model = side.code.empty() ? side.path : side.code;
    if (!namesModel(model)) {
        throw FileError(model,
                        !FileStamp::of(model) ? fmt::format("there is no such file; a model is {}", kinds)
                        : side.code.empty()
                            ? fmt::format("it has no code to run; name its model with {}: {}", option, kinds)
                            : fmt::format("a proof needs a graph, so {} takes {}", option, kinds));
    }
    return {model, isSource && side.code.empty(), side.replacedFiles};
}

/// The program with a checkpoint's tensors, in which a `/` may stand for a `.`. Each parameter that the graph
/// reads must be there. A buffer that is not stays the model's own.
ProgramPtr withWeights(const Program &code, const Rooted &weights)
{
    std::map<std::string, std::string> keys;
    for (const Item *item : weights.items()) {
        std::string dotted(weights.keyOf(*item));
        std::ranges::replace(dotted, '/', '.');
        keys[dotted] = weights.keyOf(*item);
    }
    for (const Composite &composite : modelOf(*weights.checkpoint()).composites) {
        if (const std::string prefix = weights.wholeKey(""); composite.key.starts_with(prefix))
            keys.try_emplace(composite.key.substr(prefix.size()), composite.key.substr(prefix.size()));
    }
    const auto keyInFile = [&](const std::string &key) -> const std::string * {
        if (keys.contains(key))
            return &keys.at(key);
        const auto tied = std::ranges::find_if(code.weights.items(), [&](const Item *item) {
            return item->isTensor() && item->tensor() == code.weights.findTensor(key) &&
                   keys.contains(std::string(code.weights.keyOf(*item)));
        });
        return tied == code.weights.items().end() ? nullptr
                                                  : &keys.at(std::string(code.weights.keyOf(**tied)));
    };

    auto program = std::make_shared<Program>(code);
    program->weights = weights;
    std::vector<bool> isRead(code.graph.values.size());
    for (const compute::GraphNode &node : code.graph.nodes)
        node.forEachInput([&](compute::ValueId value) { isRead[value] = true; });
    std::vector<std::string> misfits;
    for (compute::Graph::Stored &stored : program->graph.stored) {
        using Kind = compute::Graph::Stored::Kind;
        const std::string *key = stored.kind == Kind::Constant ? nullptr : keyInFile(stored.key);
        const TensorPtr own = code.weights.findTensor(stored.key);
        const TensorPtr given = key ? weights.findTensor(*key) : nullptr;
        const Shape &shape = code.graph.values[stored.value].shape;
        const bool isPacked = key && !modelOf(*weights.checkpoint()).composites.empty();
        if (key)
            stored.key = *key;
        // Running statistics are learnt, and the model's own are those of a fresh one.
        const bool isLearnt = stored.kind == Kind::Parameter || stored.key.ends_with("running_mean") ||
                              stored.key.ends_with("running_var");
        if (own && own->hasData() && stored.kind != Kind::Parameter)
            program->constants.try_emplace(stored.key, own);
        if (!isRead[stored.value])
            continue;
        if (!key && isLearnt)
            misfits.push_back(stored.key + " is missing");
        else if (given && given->shape() != shape && !isPacked)
            misfits.push_back(
                fmt::format("{} is {}, not {}", *key, formatShape(given->shape()), formatShape(shape)));
    }
    for (const auto &[dotted, key] : keys) {
        const Item *item = weights.find(key);
        const bool isPart =
            item &&
            std::ranges::any_of(modelOf(*weights.checkpoint()).composites, [&](const Composite &composite) {
                return std::ranges::count(composite.parts, item->key, &Composite::Part::key) > 0;
            });
        if (item && item->isTensor() && isFloating(item->tensor()->dtype()) && !isPart &&
            !code.weights.find(dotted) && !code.weights.find(key) && !code.constants.contains(dotted) &&
            !namesOptionalTensor(key) && !isDerivedBuffer(key, *item->tensor()))
            misfits.push_back("the model has no " + key);
    }
    if (!misfits.empty())
        throw FileError(weights.checkpoint()->path(),
                        fmt::format("it does not fit {}: {}", code.name, listSome(misfits)));
    return program;
}

} // namespace

PairRequest pairRequestFrom(const Options &options)
{
    return {{options.text("SOURCE"), options.text("--teacher"), options.text("--root")},
            {options.text("TARGET"), options.text("--student"), options.text("--target-root")},
            modelOptionsFrom(options),
            options.text("--input"),
            options.text("--variant")};
}

PairRequest withModelFilesRead(PairRequest request)
{
    readModelFile(request.source);
    readModelFile(request.target);
    return request;
}

std::string deviceOfModelFiles(const PairRequest &request, const std::string &otherwise)
{
    std::optional<ModelSpec> chosen;
    for (const ModelWithWeights *side : {&request.source, &request.target}) {
        const ModelSpec spec = readModelSpec(side->code.empty() ? side->path : side->code);
        if (spec.device == "auto")
            continue;
        if (const int gpu = spec.gpu(); chosen && chosen->gpu() != gpu)
            throw FileError(spec.deviceChosenAt,
                            fmt::format("it chooses {}, and {} chooses {}; a proof runs on one device, so "
                                        "name that with --device",
                                        spec.device, chosen->deviceChosenAt, chosen->device));
        chosen = spec;
    }
    return chosen ? chosen->device : otherwise;
}

ProgramPair openPair(const PairRequest &request, std::vector<CheckpointPtr> &files, const Context &context)
{
    const ModelRequest teacher = modelFor(request.source, "--teacher", true);
    const ModelRequest student = modelFor(request.target, "--student", false);
    // Before the models, which take longer to fail.
    const auto checkpointOf = [&](const ModelWithWeights &side) -> std::optional<Rooted> {
        if (side.code.empty() && side.root.empty() && (request.variant.empty() || !FileStamp::of(side.path)))
            return std::nullopt;
        return Rooted(open(side.path, context, request.variant).checkpoint, wantedRoots(side.root));
    };
    const std::optional<Rooted> source = checkpointOf(request.source);
    const std::optional<Rooted> target = checkpointOf(request.target);
    ModelOptions options = request.options;
    if (!request.inputs.empty()) {
        const Samples samples = readSamples(request.inputs, {}, context);
        options.inputs = samples.inputs;
        files.push_back(samples.file);
    }

    ProgramPair pair = openModelPair(teacher, student, options, context);
    if (source && pair.teacher->isRecorded())
        throw FileError(pair.teacher->name, "a stored trace holds its own weights, and takes no others");
    if (pair.student->isRecorded())
        throw FileError(pair.student->name,
                        "a stored trace cannot be run again, so it can only be the source");
    files.insert(files.end(), {pair.teacher->weights.checkpoint(), pair.student->weights.checkpoint()});
    if (source)
        pair.teacher = withWeights(*pair.teacher, *source);
    if (target)
        pair.student = withWeights(*pair.student, *target);
    files.insert(files.end(), {pair.teacher->weights.checkpoint(), pair.student->weights.checkpoint()});
    if (!request.variant.empty())
        requireVariant(request.variant, files);
    return pair;
}

} // namespace tensorgraft::jobs
