#pragma once

#include <c10/core/DeviceType.h>
#include <c10/core/ScalarType.h>

namespace tensorgraft::compute {

/// As `torch.autocast(device, dtype, cache_enabled=False)`, on this thread.
class AutocastGuard {
public:
    AutocastGuard(c10::DeviceType device, c10::ScalarType dtype);
    AutocastGuard(const AutocastGuard &) = delete;
    AutocastGuard &operator=(const AutocastGuard &) = delete;
    ~AutocastGuard();

private:
    c10::DeviceType m_device;
    c10::ScalarType m_earlierDType;
    bool m_wasEnabled;
    bool m_wasCaching;
};

} // namespace tensorgraft::compute
