#pragma once

#include "core/formats/hdf5/library.h"

#include <exception>
#include <functional>

namespace tensorgraft::hdf5 {

/// The bytes that libhdf5 takes for a file. Through this it reads a zip's member as well as a file, takes
/// no locks, and reaches no other file whatever name it asks for.
struct Storage {
    std::int64_t size = 0;
    /// The range lies inside `size`.
    std::function<void(std::int64_t offset, std::int64_t length, std::byte *out)> read;
    /// Empty for a file that is only read.
    std::function<void(std::int64_t offset, std::string_view bytes)> write;
    /// The first thing that `read` or `write` threw, since it cannot pass through the library.
    std::exception_ptr failure;

    void rethrowFailure();
};

/// `storage` must outlive the file and every object opened in it.
Handle openFile(Storage &storage);
Handle createFile(Storage &storage, hid_t creationProperties);

} // namespace tensorgraft::hdf5
