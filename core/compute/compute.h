#pragma once

#include "core/base/context.h"
#include "core/compute/module.h"

// The way to LibTorch, which is loaded on first need: that takes as long as copying a gigabyte.
namespace tensorgraft::compute {

struct Status {
    /// Why nothing can be computed: the module does not load, or the device asked for is not there.
    std::string problem;
    /// LibTorch's; empty when the module does not load.
    std::string version;
    /// `cpu` or `cuda:N`; empty when there is a problem.
    std::string device;
    /// The names of the GPUs that the driver lists.
    std::vector<std::string> gpus;
    /// Set when `device` is `cpu`.
    std::string whyNoGpu;
};

/// What a Context with this `device` would compute on. Loads the module, so the window calls it in a job.
Status status(const std::string &device = "auto");

/// The GPU that `device` means here, or onCpu. Throws as checkDevice() does.
int gpuFor(const std::string &device);
std::string deviceName(int gpu);

/// Throws Error unless `device` is auto, cpu, cuda or cuda:N.
void checkDeviceName(const std::string &device);
/// Throws Error unless `device` is auto, cpu, or a CUDA device that works. Loads the module only for CUDA.
void checkDevice(const std::string &device);
/// The same, for a process that will use no other device: for `cpu`, LibTorch's CUDA half is never loaded.
void useOnly(const std::string &device);

/// Exact functions (exact_arithmetic.h) are done here. Others run on the context's device, or with a warning
/// on the CPU when the GPU's memory is full. Throws Error when the module does not load or the device is not
/// there.
void run(const Task &task, std::byte *out, const Context &context);

/// Runs code from the file. Throws Error, or GpuOutOfMemory.
std::unique_ptr<Script> loadScript(const std::string &path, int gpu);

/// Throws Error when the module does not load.
std::unique_ptr<Interpreter> makeInterpreter(int gpu);
std::unique_ptr<Learner> makeLearner(const Optimisation &how, int gpu);
/// Throws Error for an op that an Interpreter would not run.
OpTraits traitsOf(const std::string &op);

} // namespace tensorgraft::compute
