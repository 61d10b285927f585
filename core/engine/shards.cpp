#include "core/engine/shards.h"

#include "core/base/json.h"
#include "core/base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace tensorgraft {

std::vector<Shard> splitIntoShards(const CheckpointPtr &flat, const std::string &name,
                                   std::int64_t maxShardBytes)
{
    std::vector<std::vector<Child>> groups(1);
    std::int64_t bytes = 0;
    for (const Item &item : flat->items()) {
        const std::int64_t size = item.isTensor() ? item.tensor()->bytes() : 0;
        if (size > 0 && bytes > 0 && bytes + size > maxShardBytes) {
            groups.emplace_back();
            bytes = 0;
        }
        groups.back().push_back({{item.key}, item.node});
        bytes += size;
    }
    if (groups.size() == 1)
        return {{name, flat}};
    const std::size_t dot = name.rfind('.');
    std::vector<Shard> shards;
    for (std::vector<Child> &group : groups) {
        Contents contents = flat->contents();
        contents.tree = mapNode(std::move(group));
        shards.push_back({fmt::format("{}-{:05}-of-{:05}{}", name.substr(0, dot), shards.size() + 1,
                                      groups.size(), name.substr(dot)),
                          std::make_shared<Checkpoint>(std::move(contents))});
    }
    return shards;
}

std::string shardIndex(const std::vector<Shard> &shards)
{
    Value::Map files;
    std::int64_t total = 0;
    for (const Shard &shard : shards) {
        for (const Item &item : shard.content->items()) {
            if (item.isTensor() && item.tensor()->dtype() != DType::Opaque) {
                files.push_back({item.key, shard.fileName});
                total += item.tensor()->bytes();
            }
        }
    }
    return toJson(
               Value::Map{{"metadata", Value::Map{{"total_size", total}}}, {"weight_map", std::move(files)}},
               JsonLayout::Indented) +
           '\n';
}

std::int64_t parseByteSize(std::string_view text)
{
    double amount = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), amount);
    const std::string unit = lowerCase(trimmed(text.substr(end - text.data())));
    const std::size_t power = unit.empty() ? 0 : std::string_view("bkmgt").find(unit[0]);
    const std::string rest = unit.empty() ? "" : unit.substr(1);
    if (error == std::errc() && power != std::string_view::npos &&
        (rest.empty() || (power > 0 && (rest == "b" || rest == "ib")))) {
        const double bytes = amount * std::pow(rest == "ib" ? 1024 : 1000, power);
        if (bytes >= 1 && bytes < 1e18)
            return static_cast<std::int64_t>(bytes);
    }
    throw Error(fmt::format("'{}' is not a size such as 500MB or 2GiB", text));
}

} // namespace tensorgraft
