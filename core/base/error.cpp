#include "core/base/error.h"

#include <cerrno>
#include <system_error>

namespace tensorgraft {

void throwSystemError(std::string_view path, std::string_view action)
{
    const std::string cause = std::generic_category().message(errno);
    throw FileError(path, "cannot " + std::string(action) + ": " + cause);
}

} // namespace tensorgraft
