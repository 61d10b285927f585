#include "core/formats/open/candidates.h"

#include "core/base/text.h"
#include "core/formats/deepspeed/deepspeed.h"
#include "core/formats/distributed/safetensors_pieces.h"
#include "core/formats/gguf/gguf.h"
#include "core/formats/open/accidents.h"
#include "core/formats/open/detect.h"
#include "core/formats/open/libraries.h"
#include "core/formats/open/rank_folder.h"
#include "core/formats/open/ranks.h"
#include "core/formats/open/shard_index.h"
#include "core/formats/tensorflow/tensorflow.h"
#include "core/io/paths.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

/// Enough to reach `snapshots/<revision>/` in a Hugging Face cache, or `checkpoints/<step>/<item>`.
constexpr int maxSearchDepth = 3;
constexpr std::int64_t maxEntries = 20'000;
/// Each costs a request.
constexpr std::int64_t maxEntriesOnHub = 2000;

/// As "model.safetensors.index.json" and "model.safetensors.index.fp16.json" are.
bool isNamedLikeIndex(const std::string &name)
{
    const std::size_t end = name.rfind(".index.");
    return end != std::string::npos && name.ends_with(".json") && isNamedLikeWeights(name.substr(0, end));
}

bool hasConfigFile(const Folder &folder)
{
    const auto has = [&](const std::string &name) { return folder.hasFile(name); };
    return std::ranges::any_of(allLibraries(), has, &Library::configName) ||
           std::ranges::any_of(folderList("pipeline_indexes"), has) ||
           std::ranges::any_of(folderList("module_lists"), has);
}

/// A whole file beside shards is left over from another save, or they are.
bool couldBeMeantInstead(const fs::path &other, const fs::path &chosen, const Context &context)
{
    const std::optional<WeightsName> theirs = parseWeightsName(other.filename().string());
    const std::optional<WeightsName> ours = parseWeightsName(chosen.filename().string());
    if (!theirs || !ours)
        return theirs && theirs->isAdapter();
    if (!theirs->isIndex || theirs->plain != ours->plain || theirs->variant != ours->variant)
        return theirs->isAdapter() != ours->isAdapter();
    try {
        const Input index = inputAt(other, context);
        return std::ranges::any_of(shardsNamedBy(index),
                                   [&](const std::string &shard) { return index.folder->hasFile(shard); });
    } catch (const Error &) {
        return false;
    }
}

/// A job keeps such a folder beside the weights that it gathered, which then come first.
bool isFolderOfRanks(const Format *format)
{
    return format && (format->name == deepSpeedFormat().name || format->name == rankFolderFormat().name ||
                      format->name == distributed::safetensorsPiecesFormat().name);
}

class Search {
public:
    Search(std::string top, const Context &context) : m_top(std::move(top)), m_context(context) {}

    /// The checkpoints in a folder, or when it has none those in the folders below, relative to the top. A
    /// model's folder below counts as one.
    std::vector<std::string> run(const fs::path &folder, int depth)
    {
        std::vector<std::string> found;
        std::vector<fs::path> below;
        std::vector<std::string> ofRanks;
        std::set<std::string> shards;
        bool hasBrokenIndex = false;
        for (const std::string &name : namesToSearch(m_top / folder)) {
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
                const Format *format = detectFormat(input);
                if (isFolderOfRanks(format))
                    ofRanks.push_back(folder / name);
                else if (isBrokenIndex || format ||
                         (!input.isFolder() && isNamedLikeWeights(name) && failedDownload(input.head)))
                    found.push_back(folder / name);
                else if (input.isFolder())
                    below.push_back(folder / name);
                if (const auto first = firstGgufPart(name); first && input.folder->hasFile(*first))
                    shards.insert(folder / name);
                if (const auto index = tensorFlowIndexFor(name); index && input.folder->hasFile(*index))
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
        const auto isState = [](const std::string &name) {
            return isListed(fs::path(name).filename().string(), "training_state");
        };
        const bool searchesBelow = found.empty() && depth < maxSearchDepth;
        const auto isGathered = [](const std::string &name) {
            return isStandardWeightsName(fs::path(name).filename().string());
        };
        if (!ofRanks.empty() && std::ranges::none_of(found, isGathered)) {
            std::erase_if(found, isState);
            std::ranges::move(ofRanks, std::back_inserter(found));
        }
        if (searchesBelow) {
            for (const fs::path &next : below)
                std::ranges::move(run(next, depth + 1), std::back_inserter(found));
        }
        if (depth > 0 && !found.empty() && hasConfigFile(Folder(m_top / folder)))
            return {folder};
        return found;
    }

private:
    std::vector<std::string> namesToSearch(const fs::path &folder) const
    {
        std::vector<std::string> names = Folder(folder).list();
        if (!isHubPath(folder.native()))
            return names;
        // Beside a config, these are the model's other texts. Offline, the cache may lack them.
        const bool hasConfig = hasConfigFile(Folder(folder));
        std::erase_if(names, [&](const std::string &name) {
            return name.starts_with('.') ||
                   (hasConfig && name.ends_with(".json") && name.find(".index.") == std::string::npos);
        });
        if (m_entries + std::ssize(names) > maxEntriesOnHub)
            throw FileError(m_top.string(), "it holds too many files to search; name the checkpoint in it");
        readAhead(folder, names, m_context, [&](const std::string &name, const Context &quiet) {
            detectFormat(inputAt(folder / name, quiet));
        });
        return names;
    }

    fs::path m_top;
    const Context &m_context;
    std::int64_t m_entries = 0;
};

/// Lower is better: torch's weights, the wanted variant, the library of the config, and its own order.
auto rankOf(const WeightsName &name, const std::vector<LibraryConfig> &configs, const std::string &variant)
{
    const auto looksForIt = [&](const Library *library) { return library->looksFor(name.plain); };
    const auto config = std::ranges::find_if(configs, looksForIt, &LibraryConfig::library);
    const int fit = name.variant == variant ? 0 : name.variant.empty() ? 1 : 2;
    const std::vector<std::string> foreign = folderList("foreign_weights");
    const std::ptrdiff_t framework =
        name.isForeign() ? std::ranges::find(foreign, name.plain) - foreign.begin() : -1;
    return std::tuple(framework, fit, config - configs.begin(), !name.plain.ends_with(".safetensors"),
                      name.isAdapter(), name.isIndex);
}

/// Nothing unless all lie in one Hugging Face folder.
std::optional<std::string> standardChoice(const fs::path &top, const std::vector<std::string> &candidates,
                                          const std::string &variant)
{
    const fs::path folder = fs::path(candidates.front()).parent_path();
    const Folder files(top / folder);
    const bool hasConfig = hasConfigFile(files);
    const std::vector<LibraryConfig> configs = configsIn(files);
    std::vector<std::pair<std::string, WeightsName>> standard;
    for (const std::string &candidate : candidates) {
        const std::string name = fs::path(candidate).filename();
        const bool isStandard = isStandardWeightsName(name, variant) && !parseWeightsName(name)->isShard;
        if (fs::path(candidate).parent_path() != folder || !(hasConfig || isStandard))
            return std::nullopt;
        if (isStandard)
            standard.emplace_back(candidate, *parseWeightsName(name));
    }
    if (standard.empty())
        return std::nullopt;
    const auto &[best, name] = *std::ranges::min_element(
        standard, {}, [&](const auto &entry) { return rankOf(entry.second, configs, variant); });
    std::set<std::string> variants;
    for (const auto &entry : standard) {
        if (!entry.second.variant.empty())
            variants.insert(entry.second.variant);
    }
    if (!name.variant.empty() && name.variant != variant && variants.size() > 1)
        throw FileError(files.path(),
                        "it holds only variants of the weights, so choose one with --variant: " +
                            listSome({variants.begin(), variants.end()}, 20));
    return best;
}

/// The full path of the file that a config names as its weights, if that is there.
std::optional<std::string> configuredChoice(const Folder &folder, const std::vector<LibraryConfig> &configs)
{
    for (const auto &[library, config] : configs) {
        const Value *name = library->weightsField.empty() ? nullptr : config.find(library->weightsField);
        if (name && name->isText() && folder.hasFile(name->asText()))
            return folder.resolve(name->asText());
    }
    return std::nullopt;
}

} // namespace

FolderChoice chooseInFolder(const std::string &folder, const Context &context, const std::string &variant)
{
    std::vector<std::string> candidates = Search(folder, context).run({}, 0);
    const std::vector<LibraryConfig> configs = configsIn(Folder(folder));
    if (const std::optional<std::string> named = configuredChoice(Folder(folder), configs)) {
        std::erase_if(candidates, [&](const std::string &name) { return fs::path(folder) / name == *named; });
        return {*named, std::move(candidates), true, true};
    }
    if (candidates.empty())
        throw FileError(folder, "it is a folder with no checkpoint in any format that Tensorgraft reads");
    const std::optional<std::string> chosen =
        candidates.size() == 1 ? candidates[0] : standardChoice(folder, candidates, variant);
    if (!chosen) {
        if (const std::optional<RankPattern> ranks = ranksAround(fs::path(folder) / candidates[0]);
            ranks && ranks->find().size() > 1)
            throw FileError(folder,
                            fmt::format("it holds the ranks of a tensor-parallel model; convert them, "
                                        "named as '{}', with a recipe that joins them",
                                        ranks->text()));
        const bool areShards = std::ranges::all_of(candidates, isNamedLikeShard);
        throw FileError(folder, fmt::format("it holds {}, so name one: {}",
                                            areShards ? "shards without their index" : "several checkpoints",
                                            listSome(candidates, 20)));
    }
    std::erase(candidates, *chosen);
    return {fs::path(folder) / *chosen, std::move(candidates), !configs.empty()};
}

void addPassedOver(Contents &contents, const FolderChoice &choice, const Context &context)
{
    const std::string chosen = fs::path(choice.path).filename();
    std::vector<std::string> rivals;
    std::vector<std::string> expected;
    std::vector<std::string> unknown;
    for (const std::string &other : choice.others) {
        const std::string name = fs::path(other).filename();
        const bool isExpected =
            choice.hasLibrary || isStandardWeightsName(name) || isListed(name, "training_state");
        if (couldBeMeantInstead(fs::path(choice.path).replace_filename(name), choice.path, context))
            rivals.push_back(other);
        else
            (isExpected ? expected : unknown).push_back(other);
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
