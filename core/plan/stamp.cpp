#include "core/plan/stamp.h"

#include "core/base/json.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

namespace tensorgraft {
namespace {

constexpr std::string_view nameEntry = "tensorgraft.recipe";
constexpr std::string_view hashEntry = "tensorgraft.recipe_hash";
constexpr std::string_view runEntry = "tensorgraft.run";

} // namespace

std::optional<Stamp> readStamp(const Metadata &metadata)
{
    const auto entry = [&](std::string_view name) {
        const auto found = std::ranges::find(metadata, name, &Metadata::value_type::first);
        return found == metadata.end() ? "" : found->second;
    };
    if (entry(hashEntry).empty())
        return std::nullopt;
    try {
        const Value run = parseJson(entry(runEntry));
        return Stamp{entry(nameEntry), entry(hashEntry), run.at("params").asMap(), run.at("target").asBool(),
                     run.at("source").asText()};
    } catch (const Error &) {
        // Someone edited the metadata, so it vouches for nothing.
        return std::nullopt;
    }
}

void writeStamp(Metadata &metadata, const std::optional<Stamp> &stamp)
{
    setMetadata(metadata, nameEntry, stamp ? Value(stamp->recipeName) : Value());
    setMetadata(metadata, hashEntry, stamp ? Value(stamp->recipeHash) : Value());
    setMetadata(metadata, runEntry,
                stamp ? Value::Map{{"params", stamp->params},
                                   {"target", stamp->hadTarget},
                                   {"source", stamp->sourceDigest}}
                      : Value());
}

std::string digestOfShapes(std::vector<std::pair<std::string_view, const Tensor *>> tensors)
{
    const auto keyOf = [](const auto &entry) { return entry.first; };
    std::ranges::stable_sort(tensors, {}, keyOf);
    tensors.erase(std::ranges::unique(tensors, {}, keyOf).begin(), tensors.end());
    XXH64_hash_t digest = 0;
    std::string line;
    for (const auto &[key, tensor] : tensors) {
        line.assign(key).append(tensor ? formatShape(tensor->shape()) : "");
        digest = XXH64(line.data(), line.size(), digest);
    }
    return fmt::format("{:016x}", digest);
}

void setMetadata(Metadata &metadata, std::string_view name, const Value &value)
{
    const auto found = std::ranges::find(metadata, name, &Metadata::value_type::first);
    const std::string text = value.isText() ? value.asText() : toJson(value);
    if (value.isNull() && found != metadata.end())
        metadata.erase(found);
    else if (found != metadata.end())
        found->second = text;
    else if (!value.isNull())
        metadata.emplace_back(name, text);
}

} // namespace tensorgraft
