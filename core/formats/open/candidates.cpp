#include "core/formats/open/candidates.h"

#include "core/base/text.h"
#include "core/formats/gguf/gguf.h"
#include "core/formats/open/accidents.h"
#include "core/formats/open/detect.h"
#include "core/formats/open/shard_index.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

/// Enough to reach `snapshots/<revision>/` in a Hugging Face cache, or `checkpoints/<step>/<item>`.
constexpr int maxSearchDepth = 3;
constexpr std::int64_t maxEntries = 20'000;

/// What Hugging Face's libraries look for, best first.
constexpr std::array<std::string_view, 17> standardNames = {
    "model.safetensors",
    "model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.safetensors.index.json",
    "adapter_model.safetensors",
    "open_clip_model.safetensors",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "diffusion_pytorch_model.bin",
    "diffusion_pytorch_model.bin.index.json",
    "adapter_model.bin",
    "open_clip_pytorch_model.bin",
    "flax_model.msgpack",
    "flax_model.msgpack.index.json",
    "tf_model.h5",
    "tf_model.h5.index.json",
    "model.onnx",
};

bool isStandard(const std::string &name)
{
    return std::ranges::find(standardNames, name) != standardNames.end();
}

/// Only a file whose content says nothing is judged by its name.
bool isNamedLikeWeights(const std::string &name)
{
    return std::ranges::any_of(std::array{".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".pkl", ".npz",
                                          ".msgpack", ".h5", ".keras", ".gguf", ".onnx"},
                               [&](const char *extension) { return name.ends_with(extension); });
}

/// As "model.safetensors.index.json" and "model.safetensors.index.fp16.json" are.
bool isNamedLikeIndex(const std::string &name)
{
    const std::size_t end = name.rfind(".index.");
    return end != std::string::npos && name.ends_with(".json") && isNamedLikeWeights(name.substr(0, end));
}

/// What the Trainer of transformers and Accelerate save beside the weights.
bool isTrainingState(std::string_view name)
{
    return std::ranges::any_of(std::array{"training_args", "optimizer", "scheduler", "scaler", "rng_state",
                                          "random_states", "sampler"},
                               [&](const char *start) { return name.starts_with(start); });
}

/// Both have standard names. A whole file beside shards is left over from another save, or they are.
bool couldBeMeantInstead(const fs::path &other, const fs::path &chosen, const Context &context)
{
    const auto isAdapter = [](const fs::path &file) {
        return file.filename().string().starts_with("adapter_");
    };
    if (other != chosen.string() + ".index.json")
        return isAdapter(other) != isAdapter(chosen);
    try {
        const Input index = inputAt(other, context);
        return std::ranges::any_of(shardsNamedBy(index),
                                   [&](const std::string &shard) { return index.folder->hasFile(shard); });
    } catch (const Error &) {
        return false;
    }
}

class Search {
public:
    Search(std::string top, const Context &context) : m_top(std::move(top)), m_context(context) {}

    /// The checkpoints in a folder, or when it has none those in the folders below, relative to the top.
    std::vector<std::string> run(const fs::path &folder, int depth)
    {
        std::vector<std::string> found;
        std::vector<fs::path> below;
        std::set<std::string> shards;
        bool hasBrokenIndex = false;
        for (const std::string &name : Folder(m_top / folder).list()) {
            m_context.throwIfStopped();
            if (++m_entries > maxEntries)
                throw FileError(m_top.string(),
                                "it holds too many files to search; name the checkpoint in it");
            // A Hugging Face cache's blobs are reached through its snapshots.
            if (name.starts_with('.') || (name == "blobs" && Folder(m_top / folder).hasFolder("snapshots")))
                continue;
            try {
                const Input input = inputAt(m_top / folder / name, m_context);
                const std::vector<std::string> named = shardsNamedBy(input);
                const bool isBrokenIndex = named.empty() && isNamedLikeIndex(name);
                hasBrokenIndex = hasBrokenIndex || isBrokenIndex;
                if (isBrokenIndex || detectFormat(input) ||
                    (!input.isFolder() && isNamedLikeWeights(name) && failedDownload(input.head)))
                    found.push_back(folder / name);
                else if (input.isFolder())
                    below.push_back(folder / name);
                if (const auto first = firstGgufPart(name); first && input.folder->hasFile(*first))
                    shards.insert(folder / name);
                for (const std::string &shard : named)
                    shards.insert((folder / shard).lexically_normal());
            } catch (const Error &) {
                // Opening it will name the cause.
                hasBrokenIndex = hasBrokenIndex || isNamedLikeIndex(name);
                if (isNamedLikeWeights(name) || isNamedLikeIndex(name))
                    found.push_back(folder / name);
            }
        }
        std::erase_if(found, [&](const std::string &name) {
            return shards.contains(name) || (hasBrokenIndex && isNamedLikeShard(name));
        });
        if (found.empty() && depth < maxSearchDepth) {
            for (const fs::path &next : below)
                std::ranges::move(run(next, depth + 1), std::back_inserter(found));
        }
        return found;
    }

private:
    fs::path m_top;
    const Context &m_context;
    std::int64_t m_entries = 0;
};

/// Nothing unless all lie in one Hugging Face folder.
std::optional<std::string> standardChoice(const fs::path &top, const std::vector<std::string> &candidates)
{
    const fs::path folder = fs::path(candidates.front()).parent_path();
    const Folder files(top / folder);
    const bool hasConfig = files.hasFile("config.json") || files.hasFile("adapter_config.json");
    if (!std::ranges::all_of(candidates, [&](const fs::path &candidate) {
            return candidate.parent_path() == folder && (hasConfig || isStandard(candidate.filename()));
        }))
        return std::nullopt;
    for (const std::string_view name : standardNames) {
        if (std::ranges::find(candidates, (folder / name).string()) != candidates.end())
            return folder / name;
    }
    return std::nullopt;
}

} // namespace

FolderChoice chooseInFolder(const std::string &folder, const Context &context)
{
    std::vector<std::string> candidates = Search(folder, context).run({}, 0);
    if (candidates.empty())
        throw FileError(folder, "it is a folder with no checkpoint in any format that Tensorgraft reads");
    const std::optional<std::string> chosen =
        candidates.size() == 1 ? candidates[0] : standardChoice(folder, candidates);
    if (!chosen) {
        const bool areShards = std::ranges::all_of(candidates, isNamedLikeShard);
        throw FileError(folder, fmt::format("it holds {}, so name one: {}",
                                            areShards ? "shards without their index" : "several checkpoints",
                                            listSome(candidates, 20)));
    }
    std::erase(candidates, *chosen);
    return {fs::path(folder) / *chosen, std::move(candidates)};
}

void addPassedOver(Contents &contents, const FolderChoice &choice, const Context &context)
{
    const std::string chosen = fs::path(choice.path).filename();
    std::vector<std::string> rivals;
    std::vector<std::string> expected;
    std::vector<std::string> unknown;
    for (const std::string &other : choice.others) {
        const std::string name = fs::path(other).filename();
        if (isStandard(name) &&
            couldBeMeantInstead(fs::path(choice.path).replace_filename(name), choice.path, context))
            rivals.push_back(other);
        else
            (isStandard(name) || isTrainingState(name) ? expected : unknown).push_back(other);
    }
    const auto passedOver = [&](const std::vector<std::string> &names) {
        return fmt::format("of the folder's checkpoints, {} is read, and not {}", chosen, listSome(names, 8));
    };
    if (!rivals.empty())
        contents.problem("ambiguous",
                         passedOver(rivals) + ", which may hold other weights; name the file that is meant");
    if (!unknown.empty())
        contents.warn(passedOver(unknown));
    if (!expected.empty())
        contents.findings.push_back({{Diagnostic::Severity::Note, "input", passedOver(expected)}});
}

} // namespace tensorgraft
