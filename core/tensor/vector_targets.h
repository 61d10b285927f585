#pragma once

// Highway compiles a file of kernels for the baseline and for AVX2; the rest gain too little here. We choose
// between them ourselves, since Highway's library times the clock for some milliseconds at every start.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3 | HWY_AVX3_DL)
#include <hwy/detect_targets.h>

#if HWY_TARGETS & HWY_AVX2
#define BEST_KERNEL(name) (__builtin_cpu_supports("x86-64-v3") ? N_AVX2::name : HWY_STATIC_DISPATCH(name))
#else
#define BEST_KERNEL(name) HWY_STATIC_DISPATCH(name)
#endif
