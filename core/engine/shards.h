#pragma once

#include "core/checkpoint/checkpoint.h"

// The files that hold the weights of a folder output.
namespace tensorgraft {

struct Shard {
    std::string fileName;
    CheckpointPtr content;
};

/// In order; a tensor larger than the limit gets a shard to itself. `name` is that of a single file.
std::vector<Shard> splitIntoShards(const CheckpointPtr &flat, const std::string &name,
                                   std::int64_t maxShardBytes);

std::string shardIndex(const std::vector<Shard> &shards);

/// "5GB", "500MiB" or a number of bytes. Throws Error.
std::int64_t parseByteSize(std::string_view text);

} // namespace tensorgraft
