#include "core/formats/open/shard_index.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/open/detect.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_set>

namespace tensorgraft {
namespace {

constexpr std::int64_t maxIndexBytes = 256 << 20;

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
    for (const Field &field : weightMap)
        distinct.insert(field.value.asText());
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
    requirePresent(*input.folder, shards);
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
    for (const std::string &name : shards) {
        const Checkpoint shard(readShard(input, name));
        const Contents &contents = shard.contents();
        whole.format = whole.format.empty() ? contents.format : whole.format;
        whole.orderHasMeaning = whole.orderHasMeaning && contents.orderHasMeaning;
        whole.metadata = whole.metadata.empty() ? contents.metadata : whole.metadata;
        for (const Finding &finding : contents.findings)
            whole.findings.emplace_back(finding).diagnostic.message.insert(0, name + ": ");
        for (const Item &item : shard.items()) {
            const auto listed = shardOf.find(item.key);
            if (listed != shardOf.end() ? listed->second != name : !unlisted.insert(item.key).second) {
                repeated.push_back(fmt::format("{} in {}", item.key, name));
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
        whole.warn("its shards also hold these, which the index lacks: " + listSome(unlistedInOrder));
    if (!repeated.empty())
        whole.warn("these are in another shard too, and are ignored: " + listSome(repeated));
    whole.tree = mapNode(std::move(children));
    return whole;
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
    return name.find("-of-0") != std::string_view::npos &&
           (name.ends_with(".safetensors") || name.ends_with(".bin"));
}

} // namespace tensorgraft
