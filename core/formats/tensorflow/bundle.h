#pragma once

#include "core/checkpoint/node.h"
#include "core/formats/tensorflow/table.h"

namespace tensorgraft::tensorflow {

/// Opens the data file with this number, of so many.
using DataOpener = std::function<ByteSourcePtr(std::int64_t shard, std::int64_t shards)>;

struct Bundle {
    /// By TensorFlow's keys.
    std::map<std::string, NodePtr> leaves;
    /// The protobuf that describes the saved objects; null where variables were saved by name.
    ByteSourcePtr objectGraph;
};

/// Throws Error.
Bundle readBundle(const SortedTable &index, const DataOpener &openData);

} // namespace tensorgraft::tensorflow
