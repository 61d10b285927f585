#include "core/formats/hdf5/driver.h"

#if __has_include(<H5FDdevelop.h>)
#include <H5FDdevelop.h>
#endif

#include <algorithm>
#include <cstring>

namespace tensorgraft::hdf5 {
namespace {

constexpr haddr_t maxAddress = haddr_t{1} << 62U;

struct Settings {
    Storage *storage;
};

struct OpenFile : H5FD_t {
    Storage *storage = nullptr;
    /// The end of what the library has allocated.
    haddr_t end = 0;
};

Storage &storageOf(const H5FD_t *file)
{
    return *static_cast<const OpenFile *>(file)->storage;
}

bool succeeds(Storage &storage, const std::function<void()> &action)
{
    try {
        action();
        return true;
    } catch (...) {
        storage.failure = storage.failure ? storage.failure : std::current_exception();
        return false;
    }
}

herr_t readRange(H5FD_t *file, H5FD_mem_t /*type*/, hid_t /*transfer*/, haddr_t address, size_t length,
                 void *out)
{
    if (address > maxAddress || length > maxAddress)
        return -1;
    Storage &storage = storageOf(file);
    const auto offset = static_cast<std::int64_t>(address);
    const std::int64_t inside = std::clamp<std::int64_t>(storage.size - offset, 0, std::int64_t(length));
    auto *const bytes = static_cast<std::byte *>(out);
    // The library reads ahead, and expects zeros past the end.
    std::memset(bytes + inside, 0, length - inside);
    return inside == 0 || succeeds(storage, [&] { storage.read(offset, inside, bytes); }) ? 0 : -1;
}

/// A failure is reported later: the library cannot close a file that it could not write.
herr_t writeRange(H5FD_t *file, H5FD_mem_t /*type*/, hid_t /*transfer*/, haddr_t address, size_t length,
                  const void *bytes)
{
    Storage &storage = storageOf(file);
    succeeds(storage, [&] {
        storage.write(static_cast<std::int64_t>(address), {static_cast<const char *>(bytes), length});
        storage.size = std::max(storage.size, static_cast<std::int64_t>(address + length));
    });
    return 0;
}

herr_t growToEnd(H5FD_t *file, hid_t transfer, hbool_t closing)
{
    const haddr_t end = static_cast<OpenFile *>(file)->end;
    const bool isShort = storageOf(file).write && std::cmp_less(storageOf(file).size, end);
    return closing && isShort ? writeRange(file, H5FD_MEM_DRAW, transfer, end - 1, 1, "") : 0;
}

hid_t registerDriver()
{
    H5FD_class_t driver{};
#ifdef H5FD_CLASS_VERSION
    driver.version = H5FD_CLASS_VERSION;
    driver.value = 511; // The last number that is free for unregistered drivers.
#endif
    driver.name = "tensorgraft";
    driver.maxaddr = maxAddress;
    driver.fc_degree = H5F_CLOSE_WEAK;
    driver.fapl_size = sizeof(Settings);
    driver.open = [](const char *, unsigned, hid_t access, haddr_t) -> H5FD_t * {
        return new OpenFile{{}, static_cast<const Settings *>(H5Pget_driver_info(access))->storage};
    };
    driver.close = [](H5FD_t *file) {
        delete static_cast<OpenFile *>(file);
        return 0;
    };
    driver.query = [](const H5FD_t *, unsigned long *features) {
        *features = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_DATA_SIEVE;
        return 0;
    };
    driver.get_eoa = [](const H5FD_t *file, H5FD_mem_t) { return static_cast<const OpenFile *>(file)->end; };
    driver.set_eoa = [](H5FD_t *file, H5FD_mem_t, haddr_t end) {
        static_cast<OpenFile *>(file)->end = end;
        return 0;
    };
    driver.get_eof = [](const H5FD_t *file, H5FD_mem_t) {
        return static_cast<haddr_t>(storageOf(file).size);
    };
    driver.read = readRange;
    driver.write = writeRange;
    driver.truncate = growToEnd;
    const H5FD_mem_t freeLists[] = H5FD_FLMAP_DICHOTOMY;
    std::ranges::copy(freeLists, driver.fl_map);
    return checked(H5FDregister(&driver));
}

Handle accessTo(Storage &storage)
{
    static const hid_t driver = registerDriver();
    Handle access(H5Pcreate(H5P_FILE_ACCESS));
    const Settings settings{&storage};
    checked(H5Pset_driver(access, driver, &settings));
    return access;
}

} // namespace

void Storage::rethrowFailure()
{
    if (failure)
        std::rethrow_exception(std::exchange(failure, nullptr));
}

Handle openFile(Storage &storage)
{
    return Handle(H5Fopen("checkpoint", H5F_ACC_RDONLY, accessTo(storage)));
}

Handle createFile(Storage &storage, hid_t creationProperties)
{
    const Handle access = accessTo(storage);
    // The format of 1.8 is the first to hold attributes over 64 KiB.
    checked(H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_LATEST));
    return Handle(H5Fcreate("checkpoint", H5F_ACC_TRUNC, creationProperties, access));
}

} // namespace tensorgraft::hdf5
