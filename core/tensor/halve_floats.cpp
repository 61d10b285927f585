#include "core/tensor/halve_floats.h"

#include "core/tensor/small_float.h"
#include "core/tensor/vector_targets.h"

// Highway compiles this file once for each instruction set, and the compiler vectorises the one plain loop.
// So every processor gives the same bits, NaN included.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/tensor/halve_floats.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorgraft::HWY_NAMESPACE {
namespace {

template <typename Half>
bool halveAll(const float *in, Half *__restrict out, std::int64_t count)
{
    unsigned overflows = 0;
    for (std::int64_t i = 0; i < count; ++i) {
        overflows |= misfitsIn<Half>(in[i]);
        out[i] = Half::from(in[i]);
    }
    return overflows != 0;
}

} // namespace

bool halve(const float *in, std::byte *out, DType to, std::int64_t count)
{
    return to == DType::BFloat16 ? halveAll(in, reinterpret_cast<BFloat16 *>(out), count)
                                 : halveAll(in, reinterpret_cast<Float16 *>(out), count);
}

} // namespace tensorgraft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorgraft {

bool halveFloats(const float *in, std::byte *out, DType to, std::int64_t count)
{
    return BEST_KERNEL(halve)(in, out, to, count);
}

} // namespace tensorgraft
#endif
