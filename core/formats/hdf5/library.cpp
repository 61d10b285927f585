#include "core/formats/hdf5/library.h"

#include "core/base/text.h"
#include "core/formats/hdf5/lzf_filter.h"

#include <fmt/core.h>

#include <mutex>

namespace tensorgraft::hdf5 {
namespace {

/// Counted here, because a std::recursive_mutex does not know its owner again after a fork.
thread_local int lockDepth = 0;

std::mutex &libraryMutex()
{
    static auto *const mutex = [] {
        // The library's own clean-up prints, or crashes, once a damaged file has left something open.
        H5dont_atexit();
        H5PLset_loading_state(0);
        registerLzfFilter();
        return new std::mutex;
    }();
    return *mutex;
}

/// As "bad version number for layout message" does.
bool namesUnknownVersion(std::string_view cause)
{
    const auto has = [&](std::string_view word) { return cause.find(word) != std::string_view::npos; };
    return has("version") && (has("message") || has("superblock"));
}

} // namespace

Lock::Lock()
{
    if (lockDepth++ > 0)
        return;
    libraryMutex().lock();
    // Thread-safe builds keep this setting for each thread.
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

Lock::~Lock()
{
    if (--lockDepth == 0)
        libraryMutex().unlock();
}

void throwLibraryError()
{
    std::string cause;
    const auto keepFirst = [](unsigned /*depth*/, const H5E_error2_t *error, void *data) -> herr_t {
        auto &text = *static_cast<std::string *>(data);
        if (text.empty() && error->desc)
            text = error->desc;
        return 0;
    };
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keepFirst, &cause);
    H5Eclear2(H5E_DEFAULT);
    if (cause.starts_with("truncated file"))
        throw Error("the file is cut off (libhdf5: " + printable(cause) + ")");
    if (namesUnknownVersion(cause)) {
        throw Error(
            fmt::format("it is in a newer HDF5 format than the linked libhdf5 {}.{}.{} reads ({}); save it "
                        "again with h5py's default libver",
                        H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE, printable(cause)));
    }
    throw Error("libhdf5 failed: " + printable(cause.empty() ? "it gave no cause" : cause));
}

Handle::~Handle()
{
    if (m_id >= 0) {
        const Lock lock;
        H5Idec_ref(m_id);
    }
}

} // namespace tensorgraft::hdf5
