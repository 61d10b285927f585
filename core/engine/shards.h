#pragma once

#include "core/checkpoint/checkpoint.h"

// The files that hold the weights of a folder output.
namespace tensorgraft {

struct Shard {
    std::string fileName;
    CheckpointPtr content;
};

/// In order; a tensor larger than the limit gets a shard to itself.
std::vector<Shard> splitIntoShards(const CheckpointPtr &flat, std::int64_t maxShardBytes);

constexpr std::string_view shardIndexName = "model.safetensors.index.json";
std::string shardIndex(const std::vector<Shard> &shards);

/// The weights that a new output replaces, whatever their number of shards.
bool isWeightsFile(std::string_view name);

/// "5GB", "500MiB" or a number of bytes. Throws Error.
std::int64_t parseByteSize(std::string_view text);

} // namespace tensorgraft
