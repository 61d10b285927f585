#include "core/io/access.h"

#include "core/base/error.h"

#include <cerrno>
#include <linux/limits.h>
#include <string>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

namespace tensorgraft {

void inheritAccess(const std::filesystem::path &file, const std::filesystem::path &replaced)
{
    struct stat old{};
    if (::stat(replaced.c_str(), &old) != 0 || !S_ISREG(old.st_mode))
        return;
    const bool keepsGroup = ::chown(file.c_str(), old.st_uid, old.st_gid) == 0 ||
                            ::chown(file.c_str(), static_cast<uid_t>(-1), old.st_gid) == 0;
    mode_t mode = old.st_mode & 0777;
    if (!keepsGroup)
        mode = (mode & ~S_IRWXG) | (mode & S_IRWXO) << 3;

    // With an access list, the group's bits are its mask, and alone they would let the whole group in.
    constexpr const char *accessList = "system.posix_acl_access";
    std::string list(XATTR_SIZE_MAX, '\0');
    const ssize_t size = ::getxattr(replaced.c_str(), accessList, list.data(), list.size());
    if (size <= 0)
        ::removexattr(file.c_str(), accessList);
    else if (::setxattr(file.c_str(), accessList, list.data(), size, 0) != 0)
        mode &= ~S_IRWXG;

    setMode(file, mode);
}

void setMode(const std::filesystem::path &file, unsigned mode)
{
    if (::chmod(file.c_str(), mode) != 0 && errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS)
        throwSystemError(file.string(), "set its mode");
}

} // namespace tensorgraft
