#include "core/compute/torch/cuda.h"

#include "core/base/library_folder.h"

#include <array>
#include <unistd.h>

namespace tensorgraft::compute {
namespace {

void *driver()
{
    static void *const library = dlopen("libcuda.so.1", RTLD_LAZY);
    return library;
}

/// Whether the driver has that function, and it succeeds.
template <typename... Arguments>
bool callDriver(const char *name, Arguments... arguments)
{
    void *function = driver() ? dlsym(driver(), name) : nullptr;
    return function && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

} // namespace

std::string loadTorchCuda()
{
    if (!driver())
        return "no NVIDIA driver is installed";
    const std::string cudaHalf = folderOfLibrary("libtorch_cpu.so") + "/libtorch_cuda.so";
    if (access(cudaHalf.c_str(), F_OK) != 0)
        return "this LibTorch is for the CPU only; `tensorgraft doctor` shows how to add CUDA";
    if (!dlopen(cudaHalf.c_str(), RTLD_LAZY | RTLD_GLOBAL))
        return std::string("LibTorch's CUDA half does not load: ") + dlerror();
    return {};
}

std::vector<std::string> gpuNames()
{
    int count = 0;
    if (!callDriver("cuInit", 0U) || !callDriver("cuDeviceGetCount", &count))
        return {};
    std::vector<std::string> names;
    for (int index = 0; index < count; ++index) {
        int device = 0;
        std::array<char, 256> name = {};
        const bool isNamed = callDriver("cuDeviceGet", &device, index) &&
                             callDriver("cuDeviceGetName", name.data(), int{name.size() - 1}, device);
        names.emplace_back(isNamed ? name.data() : "unknown");
    }
    return names;
}

} // namespace tensorgraft::compute
