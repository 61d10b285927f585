#pragma once

#include "core/formats/orbax/store.h"

namespace tensorgraft::orbax {

constexpr const char *ocdbtManifest = "manifest.ocdbt";

/// The newest version of the TensorStore database in `files`. Reads its whole index, and checks that
/// every value lies inside a file that is there.
Store ocdbtStore(const Store &files, const Context &context);

} // namespace tensorgraft::orbax
