#include "core/compute/compute.h"

#include "core/base/guest.h"
#include "core/base/installation.h"
#include "core/base/text.h"
#include "core/compute/exact_arithmetic.h"
#include "core/compute/gpu_wheel.h"
#include "core/compute/loaded_module.h"
#include "core/compute/remote.h"

#include <fmt/core.h>

#include <atomic>
#include <dlfcn.h>
#include <limits>
#include <map>
#include <mutex>

namespace tensorgraft::compute {
namespace {

std::atomic<bool> mayUseGpus = true;

const std::string &whyUnusable(int gpu)
{
    static std::mutex mutex;
    static std::map<int, std::string> answers;
    const std::scoped_lock lock(mutex);
    if (!answers.contains(gpu))
        answers[gpu] = isGuest() ? whyUnusableRemotely(gpu) : loadedModule().whyUnusable(gpu);
    return answers[gpu];
}

int gpuNamed(std::string_view device)
{
    if (device == "cuda")
        return 0;
    constexpr std::string_view prefix = "cuda:";
    const auto index = device.starts_with(prefix) ? parseInteger(device.substr(prefix.size())) : std::nullopt;
    if (!index || *index < 0 || *index > std::numeric_limits<int>::max())
        throw Error(fmt::format("unknown device '{}'; use auto, cpu, cuda or cuda:N", device));
    return static_cast<int>(*index);
}

void runOn(int gpu, const Task &task, std::byte *out, const Context &context)
{
    if (isGuest())
        runRemotely(task, gpu, out, context.stop);
    else
        loadedModule().run(task, gpu, out);
}

} // namespace

const Module &loadedModule()
{
    if (isGuest())
        throw Error("LibTorch is never loaded into another program's process");
    struct Attempt {
        const Module *module = nullptr;
        std::string failure;
    };
    static const Attempt attempt = []() -> Attempt {
        loadGpuWheel();
        // Never closed: LibTorch cannot be unloaded.
        void *library = dlopen(modulePath("libtensorgraft-compute.so").c_str(), RTLD_LAZY);
        void *entry = library ? dlsym(library, "tensorgraftComputeModule") : nullptr;
        if (!entry)
            return {nullptr, dlerror()};
        const Module *module = reinterpret_cast<decltype(&tensorgraftComputeModule)>(entry)();
        if (mayUseGpus)
            module->loadCuda();
        return {module, {}};
    }();
    if (!attempt.module)
        throw Error(fmt::format("LibTorch is needed to compute, and does not load: {}", attempt.failure));
    return *attempt.module;
}

int gpuFor(const std::string &device)
{
    if (device == "cpu")
        return onCpu;
    if (device == "auto")
        return whyUnusable(0).empty() ? 0 : onCpu;
    const int gpu = gpuNamed(device);
    if (const std::string &why = whyUnusable(gpu); !why.empty())
        throw Error(fmt::format("the device {} cannot be used: {}", device, why));
    return gpu;
}

std::string deviceName(int gpu)
{
    return gpu == onCpu ? "cpu" : fmt::format("cuda:{}", gpu);
}

Status status(const std::string &device)
{
    Status result;
    try {
        result.version = loadedModule().version();
        result.gpus = loadedModule().gpus();
        const int gpu = gpuFor(device);
        result.device = deviceName(gpu);
        if (gpu == onCpu)
            result.whyNoGpu = device == "cpu" ? "the CPU was asked for" : whyUnusable(0);
    } catch (const Error &error) {
        result.problem = error.what();
    }
    return result;
}

void checkDeviceName(const std::string &device)
{
    if (device != "auto" && device != "cpu")
        gpuNamed(device);
}

void checkDevice(const std::string &device)
{
    if (device != "auto")
        gpuFor(device);
}

void useOnly(const std::string &device)
{
    mayUseGpus = device != "cpu";
    checkDevice(device);
}

void run(const Task &task, std::byte *out, const Context &context)
{
    context.throwIfStopped();
    if (isExact(task.function)) {
        runExactly(task, out);
        return;
    }
    try {
        runOn(gpuFor(context.device), task, out, context);
    } catch (const GpuOutOfMemory &) {
        context.warn("device", "the GPU is out of memory, so the CPU computes instead");
        runOn(onCpu, task, out, context);
    }
}

std::unique_ptr<Script> loadScript(const std::string &path, int gpu)
{
    return loadedModule().load(path, gpu);
}

std::unique_ptr<Interpreter> makeInterpreter(int gpu)
{
    return loadedModule().interpreter(gpu);
}

std::unique_ptr<Learner> makeLearner(const Optimisation &how, int gpu)
{
    return loadedModule().learner(how, gpu);
}

OpTraits traitsOf(const std::string &op)
{
    return loadedModule().traitsOf(op);
}

} // namespace tensorgraft::compute
