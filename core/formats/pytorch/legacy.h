#pragma once

#include "core/formats/format.h"
#include "core/formats/pytorch/storage.h"

namespace tensorgraft::pytorch {

/// What torch.save wrote before 1.6, and the tar files before that. Read-only.
Format legacyFormat();

/// The storage of a legacy file that holds nothing else.
StoragePtr readLegacyStorage(const ByteSourcePtr &bytes);

Contents readTar(const ByteSourcePtr &bytes);

} // namespace tensorgraft::pytorch
