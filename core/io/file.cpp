#include "core/io/file.h"

#include "core/base/text.h"
#include "core/io/hub_file.h"
#include "core/io/page_buffer.h"
#include "core/io/page_cache.h"
#include "core/storage/hub_name.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

namespace tensorgraft {
namespace {

constexpr std::string_view changedWhileOpen = "the file changed while it was being read; open it again";

constexpr std::int64_t shiftBytes = 256;
constexpr std::int64_t leastShiftedBytes = 16 << 10;

/// On AMD's processors the kernel copies five times more slowly when, within a page, the destination lies a
/// few bytes ahead of the source. Reading further on and moving the bytes back costs far less.
bool isJustAhead(const std::byte *out, std::int64_t offset)
{
    const std::uintptr_t distance = (reinterpret_cast<std::uintptr_t>(out) - offset) % pageBytes;
    return distance > 0 && distance < 32;
}

FileStamp stampOf(const std::string &path, const struct stat &status)
{
    return {path, status.st_dev, status.st_ino, status.st_size,
            status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

/// A model can have more shards than the usual soft limit of 1024 open files.
bool raiseOpenFileLimit()
{
    rlimit limit{};
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max)
        return false;
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

} // namespace

std::optional<FileStamp> FileStamp::of(const std::string &path)
{
    if (isHubPath(path))
        return stampOnHub(path);
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0)
        return std::nullopt;
    return stampOf(path, status);
}

void FileStamp::requireUnchanged() const
{
    if (of(path) != *this)
        throw FileError(path, changedWhileOpen);
}

FilePtr File::open(const std::string &path)
{
    if (isHubPath(path))
        return openOnHub(path);
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    constexpr int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
    Descriptor descriptor(::open(path.c_str(), flags));
    if (!descriptor.isOpen() && errno == EMFILE && raiseOpenFileLimit())
        descriptor = Descriptor(::open(path.c_str(), flags));
    struct stat status{};
    if (!descriptor.isOpen() || ::fstat(descriptor.get(), &status) != 0)
        throwSystemError(path, "open it");
    if (!S_ISREG(status.st_mode))
        throw FileError(path,
                        S_ISDIR(status.st_mode) ? "it is a folder, not a file" : "it is not a regular file");
    return std::make_shared<File>(std::move(descriptor), stampOf(path, status));
}

File::File(Descriptor descriptor, FileStamp stamp)
    : ByteSource(stamp.path, stamp.size), m_descriptor(std::move(descriptor)), m_stamp(std::move(stamp))
{
    if (m_descriptor.isOpen())
        PageCache::instance().opened(size());
}

File::~File()
{
    if (m_descriptor.isOpen())
        PageCache::instance().closed(descriptor(), size());
}

std::optional<FileRange> File::fileRange(std::int64_t offset) const
{
    return FileRange{this, offset};
}

void File::readBytes(std::int64_t offset, std::int64_t length, std::byte *out, const Context &context) const
{
    if (!m_descriptor.isOpen())
        return readOnHub(*this, offset, length, out, context);
    if (length >= leastShiftedBytes && isJustAhead(out, offset)) {
        readBytes(offset, length - shiftBytes, out + shiftBytes, context);
        std::memmove(out, out + shiftBytes, length - shiftBytes);
        return readBytes(offset + length - shiftBytes, shiftBytes, out + length - shiftBytes, context);
    }
    for (std::int64_t done = 0; done < length;) {
        const ssize_t got = ::pread(descriptor(), out + done, length - done, offset + done);
        if (got > 0)
            done += got;
        else if (got == 0)
            throw FileError(name(), changedWhileOpen);
        else if (errno != EINTR)
            throwSystemError(name(), "read it");
    }
    PageCache::instance().wasRead(descriptor(), offset, length);
}

std::string readSmallFile(const std::string &path, std::int64_t limit)
{
    const FilePtr file = File::open(path);
    if (file->size() > limit)
        throw FileError(path, "it holds " + formatBytes(file->size()) + ", over the limit of " +
                                  formatBytes(limit));
    return file->readText(0, file->size());
}

} // namespace tensorgraft
