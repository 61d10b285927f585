#include "core/base/libraries.h"

#include <H5public.h>
#include <fmt/core.h>
#include <zlib.h>
#include <zstd.h>

namespace tensorgraft {

Value::Map linkedLibraries()
{
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;
    H5get_libversion(&major, &minor, &release);
    return {{"hdf5", fmt::format("{}.{}.{}", major, minor, release)},
            {"zlib", zlibVersion()},
            {"zstd", ZSTD_versionString()}};
}

} // namespace tensorgraft
