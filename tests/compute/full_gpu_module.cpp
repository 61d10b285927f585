#include "core/compute/module.h"

#include <cstdlib>
#include <dlfcn.h>

// Stands in for the LibTorch module on a machine whose GPU has no memory left. For the CPU it asks the real
// module, whose path is in REAL_MODULE.
namespace tensorgraft::compute {
namespace {

class FullGpu final : public Module {
public:
    std::string version() const override { return m_real->version(); }
    std::vector<std::string> gpus() const override { return {"Full"}; }
    std::string whyUnusable(int /*gpu*/) const override { return {}; }

    void run(const Task &task, int gpu, std::byte *out) const override
    {
        if (gpu != onCpu)
            throw GpuOutOfMemory("out of memory");
        m_real->run(task, gpu, out);
    }

private:
    const Module *m_real = reinterpret_cast<decltype(&tensorgraftComputeModule)>(
        dlsym(dlopen(std::getenv("REAL_MODULE"), RTLD_LAZY), "tensorgraftComputeModule"))();
};

} // namespace
} // namespace tensorgraft::compute

const tensorgraft::compute::Module *tensorgraftComputeModule()
{
    static const tensorgraft::compute::FullGpu module;
    return &module;
}
