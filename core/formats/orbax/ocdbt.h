#pragma once

#include "core/formats/orbax/store.h"

namespace tensorgraft::orbax {

constexpr const char *ocdbtManifest = "manifest.ocdbt";
constexpr std::string_view ocdbtManifestMagic = "\x0c\xdb\x3a\x2a";
constexpr std::string_view ocdbtNodeMagic = "\x0c\xdb\x20\xde";

/// The newest version of the TensorStore database in `files`. Reads its whole index, and checks that
/// every value lies inside a file that is there.
Store ocdbtStore(const Store &files, const Context &context);

} // namespace tensorgraft::orbax
