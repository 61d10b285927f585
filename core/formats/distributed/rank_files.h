#pragma once

#include "core/formats/format.h"

// The files that the ranks of a job each write with torch.save.
namespace tensorgraft::distributed {

constexpr std::int64_t maxRanks = 16'384;

/// A PyTorch zip file. Throws FileError.
Contents readRankFile(const ByteSourcePtr &bytes);
/// To be called before each of `count` files is read, in order. On the Hub, it runs `read` for some at a
/// time, so that their requests wait together.
void readRanksAhead(const Folder &folder, std::size_t index, std::size_t count,
                    const std::function<std::string(std::size_t)> &nameOf,
                    const std::function<void(const ByteSourcePtr &)> &read, const Context &context);
/// Under the file's name, and for every job, since the keys of the whole may be others.
void addFindingsOf(Contents &whole, const Contents &file, const std::string &name);

/// Whether it is a PyTorch zip file whose pickle names DTensor or ShardedTensor.
bool holdsRankParts(const ByteSourcePtr &bytes);

/// One tree, with each DTensor and ShardedTensor put together. Of anything else, the first file's copy
/// counts.
Contents joinRankFiles(const Folder &folder, const std::vector<std::string> &names, const Context &context);

} // namespace tensorgraft::distributed
