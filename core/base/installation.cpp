#include "core/base/installation.h"

#include <filesystem>

namespace tensorgraft {
namespace {

const std::filesystem::path &programFolder()
{
    static const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    return folder;
}

} // namespace

std::string resourcePath(std::string_view name)
{
    return programFolder().parent_path() / "share/tensorgraft" / name;
}

std::string programPath(std::string_view name)
{
    return programFolder() / name;
}

std::string modulePath(std::string_view name)
{
    return programFolder().parent_path() / "lib/tensorgraft" / name;
}

std::string_view programVersion()
{
    return TENSORGRAFT_VERSION;
}

} // namespace tensorgraft
