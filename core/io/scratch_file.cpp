#include "core/io/scratch_file.h"

#include "core/base/error.h"

#include <cstdlib>
#include <fcntl.h>

namespace tensorgraft {

std::string scratchFolder()
{
    const char *chosen = std::getenv("TMPDIR");
    return chosen && *chosen ? chosen : ::access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

Descriptor openScratchFile(std::string_view action)
{
    std::string path = scratchFolder() + "/tensorgraft-XXXXXX";
    Descriptor descriptor(::mkostemp(path.data(), O_CLOEXEC));
    if (!descriptor.isOpen() || ::unlink(path.c_str()) != 0)
        throwSystemError(scratchFolder(), action);
    return descriptor;
}

} // namespace tensorgraft
