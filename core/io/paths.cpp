#include "core/io/paths.h"

#include "core/base/parallel.h"
#include "core/io/file.h"
#include "core/storage/hub_scope.h"
#include "core/storage/snapshot.h"

#include <filesystem>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t requestsAtOnce = 16;

} // namespace

bool isFolderAt(const std::string &path)
{
    std::error_code absent;
    return isHubPath(path) ? findOnHub(path).folder != nullptr : fs::is_directory(path, absent);
}

bool isFileAt(const std::string &path)
{
    std::error_code absent;
    return isHubPath(path) ? findOnHub(path).file != nullptr : fs::is_regular_file(path, absent);
}

bool isNameTaken(const std::string &path)
{
    std::error_code absent;
    return isHubPath(path) ? FileStamp::of(path).has_value() : fs::exists(fs::symlink_status(path, absent));
}

std::string realPathOf(const std::string &path)
{
    if (isHubPath(path))
        return isNameTaken(path) ? parseHubName(path).shown() + '/' + findOnHub(path).path : "";
    std::error_code absent;
    return fs::canonical(path, absent);
}

bool needsNetwork(const ByteSource &bytes)
{
    const std::optional<FileRange> range = bytes.fileRange(0);
    return range ? needsNetwork(*range) : isHubPath(bytes.name());
}

bool needsNetwork(const FileRange &range)
{
    return range.file && range.file->descriptor() < 0;
}

void requireWritablePlace(const std::string &path)
{
    if (isHubPath(path))
        throw FileError(path, "the Hub is only read; write to disk, and upload that with `hf upload`");
}

void readAhead(const std::string &folder, const std::vector<std::string> &names, const Context &context,
               const std::function<void(const std::string &name, const Context &quiet)> &read)
{
    if (!isHubPath(folder))
        return;
    const Context quiet{.stop = context.stop.stop_possible() ? context.stop : HubScope::stopToken()};
    const auto readOne = [&](std::size_t index, std::size_t /*worker*/) {
        const HubScope scope(quiet.stop);
        try {
            read(names[index], quiet);
        } catch (const Error &) { // NOLINT(bugprone-empty-catch): the real read reports it
        }
    };
    parallelFor(names.size(), readOne, requestsAtOnce);
}

void readAhead(const ByteSource &file, std::size_t count,
               const std::function<std::int64_t(std::size_t)> &offsetOf)
{
    if (!needsNetwork(file) || count == 0 || !dynamic_cast<const File *>(&file))
        return;
    const HubPlace place = findOnHub(file.name());
    if (place.file->reader.holds(offsetOf(0)))
        return;
    const Context context{.stop = HubScope::stopToken()};
    const auto readOne = [&](std::size_t index, std::size_t /*worker*/) {
        std::byte first{};
        file.read(offsetOf(index), 1, &first, context);
    };
    parallelFor(std::min(count, 4 * requestsAtOnce), readOne, requestsAtOnce);
}

} // namespace tensorgraft
