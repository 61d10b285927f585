#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/formats/distributed/tiling.h"

#include <mutex>

// What the .distcp files of torch.distributed.checkpoint hold.
namespace tensorgraft::distributed {

/// Its ranges are whole torch zip files, each perhaps compressed. Or, after those of the plain values, the
/// rest of it is one safetensors file with all of its chunks. Thread-safe.
class DataFile {
public:
    explicit DataFile(ByteSourcePtr bytes) : m_bytes(std::move(bytes)) {}

    const ByteSourcePtr &bytes() const { return m_bytes; }
    /// From the safetensors file that begins at `start`; null when that has no such chunk.
    TensorPtr findChunk(std::int64_t start, const std::string &name, const Shape &offsets) const;

private:
    ByteSourcePtr m_bytes;
    mutable std::mutex m_mutex;
    mutable std::int64_t m_start = -1;
    mutable std::unordered_map<std::string, StoredPiece> m_chunks;
};

struct StoredRange {
    std::shared_ptr<const DataFile> file;
    std::int64_t offset = 0;
    std::int64_t length = 0;
    bool isCompressed = false;
};

struct StoredChunk {
    StoredRange range;
    Shape offsets;
    Shape sizes;
};

/// The chunks of one tensor, which are opened only when their values are needed.
std::vector<StoredPiece> lazyChunks(std::string_view name, DType dtype, std::vector<StoredChunk> chunks);

/// What torch.save made of a value that is no tensor.
Contents readValue(const StoredRange &range);

} // namespace tensorgraft::distributed
