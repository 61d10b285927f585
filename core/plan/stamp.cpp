#include "core/plan/stamp.h"

#include "core/base/json.h"
#include "core/base/text.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

namespace tensorgraft {
namespace {

constexpr std::string_view nameEntry = "tensorgraft.recipe";
constexpr std::string_view hashEntry = "tensorgraft.recipe_hash";
constexpr std::string_view runEntry = "tensorgraft.run";

constexpr std::size_t sampledTensors = 64;
constexpr std::int64_t sampledElements = 1024;
/// A tensor that does not lie plainly in its file may have to be decoded whole.
constexpr std::int64_t maxDecodedBytes = 64 << 20;

using NamedTensors = std::vector<std::pair<std::string_view, const Tensor *>>;

/// Sorts them, and removes repeated keys.
XXH64_hash_t hashShapes(NamedTensors &tensors, const Context &context)
{
    std::ranges::stable_sort(tensors, [&](const auto &a, const auto &b) {
        context.throwIfStopped();
        return a.first < b.first;
    });
    tensors.erase(std::ranges::unique(tensors, {}, &NamedTensors::value_type::first).begin(), tensors.end());
    XXH64_hash_t digest = 0;
    std::string line;
    for (const auto &[key, tensor] : tensors) {
        context.throwIfStopped();
        line.assign(key).append(tensor ? formatShape(tensor->shape()) : "");
        digest = XXH64(line.data(), line.size(), digest);
    }
    return digest;
}

XXH64_hash_t hashSample(const NamedTensors &tensors, XXH64_hash_t digest, const Context &context)
{
    std::int64_t decodable = maxDecodedBytes;
    const std::size_t samples = std::min(tensors.size(), sampledTensors);
    for (std::size_t i = 0; i < samples; ++i) {
        const Tensor &tensor = *tensors[i * tensors.size() / samples].second;
        const std::int64_t count = std::min(tensor.count(), sampledElements);
        if (!tensor.hasData() || count == 0)
            continue;
        try {
            const std::int64_t decoded = tensor.fileRange(0, count) ? 0 : tensor.bytes();
            if (decoded > decodable)
                continue;
            decodable -= decoded;
            const Buffer elements = tensor.read(0, count, {.stop = context.stop});
            digest = XXH64(elements.data(), elements.size(), digest);
        } catch (const Error &) {
            // The job that needs this tensor reports it.
            continue;
        }
    }
    return digest;
}

} // namespace

bool Stamp::isOf(const Recipe &recipe) const
{
    return recipeHash == recipe.hash || std::ranges::count(recipe.formerHashes, recipeHash) > 0;
}

std::string stampedName(const Recipe &recipe)
{
    return !recipe.name.empty()         ? recipe.name
           : recipe.description.empty() ? "unnamed"
                                        : splitText(recipe.description, '\n')[0];
}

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
        Stamp stamp{entry(nameEntry), entry(hashEntry), run.at("params").asMap(), run.at("target").asBool(),
                    run.at("source").asText()};
        if (const Value *further = run.find("further_sources"))
            stamp.furtherDigest = further->asText();
        if (const Value *leftOut = run.find("left_out"))
            stamp.leftOut = leftOut->asInteger();
        return stamp;
    } catch (const Error &) {
        // Someone edited the metadata, so it vouches for nothing.
        return std::nullopt;
    }
}

void writeStamp(Metadata &metadata, const std::optional<Stamp> &stamp)
{
    setMetadata(metadata, nameEntry, stamp ? Value(stamp->recipeName) : Value());
    setMetadata(metadata, hashEntry, stamp ? Value(stamp->recipeHash) : Value());
    Value run;
    if (stamp) {
        run = Value::Map{
            {"params", stamp->params}, {"target", stamp->hadTarget}, {"source", stamp->sourceDigest}};
        if (!stamp->furtherDigest.empty())
            run.set("further_sources", stamp->furtherDigest);
        if (stamp->leftOut)
            run.set("left_out", *stamp->leftOut);
    }
    setMetadata(metadata, runEntry, run);
}

std::string digestOfShapes(NamedTensors tensors, const Context &context)
{
    return fmt::format("{:016x}", hashShapes(tensors, context));
}

std::string digestOfSample(const std::vector<CheckpointPtr> &checkpoints, const Context &context)
{
    std::string digests;
    for (const CheckpointPtr &checkpoint : checkpoints) {
        NamedTensors tensors;
        for (const Item &item : checkpoint->items()) {
            if (item.isTensor())
                tensors.emplace_back(item.key, item.tensor().get());
        }
        const XXH64_hash_t shapes = hashShapes(tensors, context);
        digests += fmt::format("{:016x}", hashSample(tensors, shapes, context));
    }
    return digests.empty() ? "" : fmt::format("{:016x}", XXH64(digests.data(), digests.size(), 0));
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
