#include "core/compute/torch/autocast.h"

#include <ATen/autocast_mode.h>

namespace tensorgraft::compute {

using namespace at::autocast;

AutocastGuard::AutocastGuard(c10::DeviceType device, c10::ScalarType dtype)
    : m_device(device), m_earlierDType(get_autocast_dtype(device)), m_wasEnabled(is_autocast_enabled(device)),
      m_wasCaching(is_autocast_cache_enabled())
{
    set_autocast_dtype(device, dtype);
    set_autocast_enabled(device, true);
    set_autocast_cache_enabled(false);
}

AutocastGuard::~AutocastGuard()
{
    set_autocast_dtype(m_device, m_earlierDType);
    set_autocast_enabled(m_device, m_wasEnabled);
    set_autocast_cache_enabled(m_wasCaching);
}

} // namespace tensorgraft::compute
