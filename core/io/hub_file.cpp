#include "core/io/hub_file.h"

#include "core/storage/hub_error.h"
#include "core/storage/hub_scope.h"
#include "core/storage/snapshot.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>

namespace tensorgraft {
namespace {

constexpr std::uint64_t hubDevice = UINT64_MAX;

FileStamp stampOf(const std::string &path, const HubPlace &place)
{
    return {path, hubDevice, std::hash<std::string>()(place.snapshot->commit() + place.path),
            place.file ? place.file->entry.size : 0};
}

Descriptor openCopy(const std::string &copy)
{
    try {
        Descriptor descriptor(::fcntl(File::open(copy)->descriptor(), F_DUPFD_CLOEXEC, 0));
        if (!descriptor.isOpen())
            throw HubError(copy, std::string("cannot open it: ") + std::strerror(errno));
        return descriptor;
    } catch (const Error &error) {
        throw HubError("the Hub's cache", error.what());
    }
}

struct PinningFile {
    PinningFile(const std::string &path, const HubPlace &place, const std::string &copy)
        : snapshot(place.snapshot), file(copy.empty() ? Descriptor() : openCopy(copy), stampOf(path, place))
    {
    }

    std::shared_ptr<const Snapshot> snapshot;
    File file;
};

} // namespace

std::optional<FileStamp> stampOnHub(const std::string &path)
{
    const HubPlace place = findOnHub(path);
    return place.file || place.folder ? std::optional(stampOf(path, place)) : std::nullopt;
}

FilePtr openOnHub(const std::string &path)
{
    const HubPlace place = findOnHub(path);
    if (!place.file)
        throw FileError(path, place.folder ? "it is a folder, not a file"
                                           : "there is no such file at commit " + place.snapshot->commit());
    const auto opened = std::make_shared<PinningFile>(path, place, place.snapshot->copyOf(*place.file));
    return {opened, &opened->file};
}

void readOnHub(const File &file, std::int64_t offset, std::int64_t length, std::byte *out,
               const Context &context)
{
    const HubPlace place = findOnHub(file.name());
    place.snapshot->read(*place.file, offset,
                         {reinterpret_cast<char *>(out), static_cast<std::size_t>(length)},
                         context.stop.stop_possible() ? context.stop : HubScope::stopToken());
}

} // namespace tensorgraft
