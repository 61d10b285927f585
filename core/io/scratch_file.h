#pragma once

#include "core/io/descriptor.h"

#include <string>

namespace tensorgraft {

/// TMPDIR, or else /var/tmp, since /tmp is often memory.
std::string scratchFolder();

/// A new file there, without a name, so that it goes when it is closed. Throws FileError, saying that it
/// cannot do `action`.
Descriptor openScratchFile(std::string_view action);

} // namespace tensorgraft
