#pragma once

#include "core/base/error.h"

#define H5_USE_110_API
#include <hdf5.h>

#include <utility>

namespace tensorgraft::hdf5 {

/// Held around every call into libhdf5, which is thread-safe only in some builds. It also keeps the
/// library from printing and from loading plugins. Recursive.
class Lock {
public:
    Lock();
    Lock(const Lock &) = delete;
    Lock &operator=(const Lock &) = delete;
    ~Lock();
};

/// Throws Error with the library's innermost complaint.
[[noreturn]] void throwLibraryError();

template <typename Result>
Result checked(Result result)
{
    if (result < 0)
        throwLibraryError();
    return result;
}

/// Owns an identifier of any kind.
class Handle {
public:
    Handle() = default;
    /// Throws the library's error when `id` is not valid.
    explicit Handle(hid_t id) : m_id(checked(id)) {}
    Handle(Handle &&other) noexcept : m_id(std::exchange(other.m_id, H5I_INVALID_HID)) {}
    Handle &operator=(Handle &&other) noexcept
    {
        std::swap(m_id, other.m_id);
        return *this;
    }
    ~Handle();

    operator hid_t() const { return m_id; }
    /// For a file that is written: closing can fail.
    void close() { checked(H5Idec_ref(std::exchange(m_id, H5I_INVALID_HID))); }

private:
    hid_t m_id = H5I_INVALID_HID;
};

} // namespace tensorgraft::hdf5
