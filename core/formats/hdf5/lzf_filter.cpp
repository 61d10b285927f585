// A chunk is one LZF stream, without its length. The filter's third parameter is the size of a chunk.
#include "core/formats/hdf5/lzf_filter.h"

#include "core/formats/hdf5/library.h"

#include <algorithm>
#include <cerrno>

extern "C" {
#include <lzf.h>
}

namespace tensorgraft::hdf5 {
namespace {

constexpr H5Z_filter_t lzfFilter = 32000;
/// Room for the largest chunk that is read, and for what other filters add.
constexpr std::size_t maxBytes = (std::size_t{1} << 30U) + 4096;

/// Returns the new length, or 0 for failure. It compresses only when the library copies strings.
std::size_t runFilter(unsigned flags, std::size_t parameterCount, const unsigned *parameters,
                      std::size_t length, std::size_t *capacity, void **buffer)
{
    if (length == 0 || length > maxBytes)
        return 0;
    const bool expands = (flags & H5Z_FLAG_REVERSE) != 0;
    const std::size_t stated = expands && parameterCount >= 3 ? parameters[2] : 0;
    for (std::size_t room = std::clamp(stated, length, maxBytes);; room = std::min(2 * room, maxBytes)) {
        void *out = H5allocate_memory(room, true);
        if (!out)
            return 0;
        errno = 0;
        const unsigned made = (expands ? lzf_decompress : lzf_compress)(*buffer, length, out, room);
        const bool needsRoom = expands && errno == E2BIG && room < maxBytes;
        if (made > 0) {
            H5free_memory(std::exchange(*buffer, out));
            *capacity = room;
            return made;
        }
        H5free_memory(out);
        if (!needsRoom)
            return 0;
    }
}

} // namespace

void registerLzfFilter()
{
    const H5Z_class2_t filter{.version = H5Z_CLASS_T_VERS,
                              .id = lzfFilter,
                              .encoder_present = 1,
                              .decoder_present = 1,
                              .name = "lzf",
                              .filter = runFilter};
    checked(H5Zregister(&filter));
}

} // namespace tensorgraft::hdf5
