#include "core/compute/gpu_wheel.h"

#include "core/io/file.h"

#include <fmt/core.h>

#include <cstdlib>
#include <dlfcn.h>

namespace tensorgraft::compute {
namespace {

/// The release that the module was compiled against; no other is safe to load with it.
constexpr std::string_view torchVersion = TENSORGRAFT_TORCH_VERSION;

std::string variable(const char *name)
{
    const char *value = std::getenv(name);
    return value ? value : "";
}

bool hasDataHome()
{
    return variable("XDG_DATA_HOME").starts_with('/');
}

std::string wheelFolderIn(const std::string &dataHome)
{
    return fmt::format("{}/tensorgraft/torch-{}", dataHome, torchVersion);
}

std::string tryToLoad()
{
    const std::string torch =
        wheelFolderIn(hasDataHome() ? variable("XDG_DATA_HOME") : variable("HOME") + "/.local/share") +
        "/torch";
    if (!FileStamp::of(torch))
        return {};
    try {
        const std::string stated = readSmallFile(torch + "/version.py", 1 << 16);
        const auto states = [&](char end) {
            return stated.find(fmt::format("__version__ = '{}{}", torchVersion, end)) != std::string::npos;
        };
        if (!states('\'') && !states('+'))
            return fmt::format("{} is not torch {}", torch, torchVersion);
    } catch (const Error &error) {
        return error.what();
    }
    // The module then finds its libraries loaded already.
    if (!dlopen((torch + "/lib/libtorch_cpu.so").c_str(), RTLD_LAZY))
        return fmt::format("{} does not load: {}", torch, dlerror());
    return {};
}

} // namespace

std::string gpuWheelCommand()
{
    return fmt::format("pip install --upgrade --target {} torch=={}",
                       wheelFolderIn(hasDataHome() ? "\"$XDG_DATA_HOME\"" : "~/.local/share"), torchVersion);
}

const std::string &loadGpuWheel()
{
    static const std::string failure = tryToLoad();
    return failure;
}

} // namespace tensorgraft::compute
