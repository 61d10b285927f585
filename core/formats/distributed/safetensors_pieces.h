#pragma once

#include "core/formats/distributed/tiling.h"
#include "core/formats/format.h"

namespace tensorgraft::distributed {

/// The folders of torch's HuggingFaceStorageWriter in which each rank saved its own pieces. Read-only.
Format safetensorsPiecesFormat();

/// The tensors of a safetensors file that torch.distributed.checkpoint wrote, each with its place in the
/// whole. Throws Error when the file does not state them.
std::vector<std::pair<std::string, StoredPiece>> piecesIn(const Contents &file);

/// For such a file that is read alone, and holds only one rank's pieces.
void addIfPieces(Contents &found, const Contents &file, const std::string &path);

} // namespace tensorgraft::distributed
