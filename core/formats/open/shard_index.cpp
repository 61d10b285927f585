#include "core/formats/open/shard_index.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/open/detect.h"
#include "core/formats/open/tree_checks.h"
#include "core/io/directory.h"
#include "core/io/paths.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <unordered_set>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t maxIndexBytes = 256 << 20;
constexpr std::string_view kerasSuffix = ".weights.h5";

bool recognises(const Input &input)
{
    // The map follows `metadata`, which some writers make long.
    return trimmed(input.head).starts_with('{') && input.head.find('\0') == std::string::npos &&
           (input.head.find(R"("weight_map")") != std::string::npos ||
            input.head.find(R"("total_size")") != std::string::npos);
}

Value readIndex(const Input &input)
{
    if (input.bytes->size() > maxIndexBytes)
        throw Error(
            fmt::format("the index takes {}, over the limit of 256 MiB", formatBytes(input.bytes->size())));
    return parseJson(input.bytes->readText(0, input.bytes->size()));
}

std::vector<std::string> shardsOf(const Value::Map &weightMap)
{
    std::set<std::string_view> distinct;
    for (const Field &field : weightMap) {
        // Keras lists the files of a layer that lies in several.
        for (const Value &file :
             field.value.isList() ? std::span(field.value.asList()) : std::span(&field.value, 1))
            distinct.insert(file.asText());
    }
    std::vector<std::string> names(distinct.begin(), distinct.end());
    std::ranges::sort(names, naturalLess);
    return names;
}

void requirePresent(const Folder &folder, const std::vector<std::string> &shards)
{
    std::vector<std::string> missing;
    std::set<std::pair<std::uint64_t, std::uint64_t>> files;
    for (const std::string &shard : shards) {
        const std::optional<FileStamp> stamp = FileStamp::of(folder.resolve(shard));
        if (!stamp)
            missing.push_back(shard);
        else if (!files.emplace(stamp->device, stamp->inode).second)
            throw Error(fmt::format("its shard {} is the same file as another", shard));
    }
    if (!missing.empty()) {
        throw Error(fmt::format("{} of its {} {} missing: {}", missing.size(),
                                counted(std::ssize(shards), "shard"), missing.size() == 1 ? "is" : "are",
                                listSome(missing, 8)));
    }
}

Contents readShard(const Input &index, const std::string &name)
{
    index.context.throwIfStopped();
    const Input shard = inputOf(index.folder->open(name), index.folder, index.context);
    if (recognises(shard))
        throw FileError(shard.path, "it is an index, where a shard should be");
    return readInput(shard);
}

Contents read(const Input &input)
{
    const Value index = readIndex(input);
    const Value::Map &weightMap = index.at("weight_map").asMap();
    const std::vector<std::string> shards = shardsOf(weightMap);
    if (shards.empty())
        throw Error("its weight_map is empty");
    if (shards[0].ends_with(kerasSuffix))
        throw Error("it is the index of Keras's shards, which cannot be read together; save the weights "
                    "without max_shard_size");
    requirePresent(*input.folder, shards);
    readAhead(input.folder->path(), shards, input.context,
              [&](const std::string &name, const Context &quiet) {
                  readShard({.folder = input.folder, .context = quiet}, name);
              });
    std::unordered_map<std::string_view, std::string_view> unmet;
    unmet.reserve(weightMap.size());
    for (const Field &field : weightMap)
        unmet[field.name] = field.value.asText();
    const auto shardOf = unmet;

    Contents whole{.nests = false};
    std::vector<Child> children;
    std::unordered_set<std::string> unlisted;
    std::vector<std::string> unlistedInOrder;
    std::vector<std::string> repeated;
    std::vector<std::string> repeatedPlaces;
    for (const std::string &name : shards) {
        const Checkpoint shard(readShard(input, name));
        const Contents &contents = shard.contents();
        whole.format = whole.format.empty() ? contents.format : whole.format;
        whole.orderHasMeaning = whole.orderHasMeaning && contents.orderHasMeaning;
        whole.metadata = whole.metadata.empty() ? contents.metadata : whole.metadata;
        Contents found{.findings = contents.findings};
        addRepeatedKeys(found, shard);
        for (const Finding &finding : found.findings)
            whole.findings.emplace_back(finding).diagnostic.message.insert(0, name + ": ");
        for (const Item &item : shard.items()) {
            const auto listed = shardOf.find(item.key);
            if (listed != shardOf.end() ? listed->second != name : !unlisted.insert(item.key).second) {
                // A plain value, such as the step, may well be in every shard.
                if (item.isTensor()) {
                    repeated.push_back(item.key);
                    repeatedPlaces.push_back(fmt::format("{} in {}", printable(item.key), name));
                }
                continue;
            }
            if (listed == shardOf.end())
                unlistedInOrder.push_back(item.key);
            unmet.erase(item.key);
            children.push_back({{item.key}, item.node});
        }
    }
    for (const Field &field : weightMap) {
        if (unmet.contains(field.name))
            throw Error(
                fmt::format("it puts '{}' in {}, which does not have it", field.name, unmet[field.name]));
    }
    if (!unlistedInOrder.empty())
        whole.warn("these are read too, though the index lacks them: " + listSome(unlistedInOrder));
    if (!repeated.empty())
        whole.problem("duplicate_key",
                      "these are in another shard too, and only that copy is read; the shards may "
                      "come from different saves, so download or save them again: " +
                          listSome(repeatedPlaces),
                      repeated);
    whole.tree = mapNode(std::move(children));
    return whole;
}

/// The name of an index in the same folder that has this file among several shards, or nothing.
std::string indexNaming(const fs::path &file, const Context &context)
{
    const fs::path folder = Folder(file.parent_path()).path();
    std::vector<std::string> names;
    try {
        names = namesIn(folder);
    } catch (const Error &) {
        // A file can be read in a folder that cannot.
        return {};
    }
    for (const std::string &name : names) {
        if (name.find(".index.") == std::string::npos && !name.ends_with(".weights.json"))
            continue;
        try {
            const std::vector<std::string> shards = shardsNamedBy(inputAt(folder / name, context));
            if (shards.size() > 1 && std::ranges::count(shards, file.filename().string()) > 0)
                return name;
        } catch (const Error &) {
            // It is no input, so its damage does not matter.
            continue;
        }
    }
    return {};
}

} // namespace

Format shardIndexFormat()
{
    return {.name = "shard index", .recognises = recognises, .read = read};
}

std::vector<std::string> shardsNamedBy(const Input &input)
{
    try {
        return recognises(input) ? shardsOf(readIndex(input).at("weight_map").asMap())
                                 : std::vector<std::string>();
    } catch (const Error &) {
        return {};
    }
}

bool isNamedLikeShard(std::string_view name)
{
    const std::size_t of = name.rfind("-of-0");
    if (of == std::string_view::npos || of == 0 || !isDigit(name[of - 1]))
        return false;
    const std::string_view rest = name.substr(of + 4);
    const std::size_t digits = rest.find_first_not_of("0123456789");
    // Numbered from 0, the last shard is "of" its own number. GGUF's parts find each other.
    const bool isOnlyShard = parseInteger(rest.substr(0, digits)) == 1 && name[of - 1] == '1';
    return digits != std::string_view::npos && !isOnlyShard && !name.ends_with(".gguf");
}

void addIfOneShard(Contents &contents, const Input &input)
{
    // A list of shapes may be named after the shard that it describes.
    if (input.isFolder() || input.path.ends_with(".json"))
        return;
    const std::string name = fs::path(input.path).filename();
    const std::string index = indexNaming(input.path, input.context);
    if (index.empty() && !isNamedLikeShard(name))
        return;
    contents.problem("partial",
                     fmt::format("{} is one shard of a model; {}", name,
                                 name.ends_with(kerasSuffix) ? "save the weights without max_shard_size"
                                 : index.empty()
                                     ? "put the others and their index beside it, and name the folder"
                                     : "name " + index + " or its folder to read them all"));
}

} // namespace tensorgraft
