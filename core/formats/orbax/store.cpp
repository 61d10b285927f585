#include "core/formats/orbax/store.h"

#include "core/base/json.h"
#include "core/base/text.h"

#include <fmt/core.h>

namespace tensorgraft::orbax {

Store folderStore(FolderPtr folder, std::string prefix)
{
    return
        [folder = std::move(folder), prefix = std::move(prefix)](const std::string &path) -> ByteSourcePtr {
            // Refuses a path that leads out, whether or not anything is there.
            folder->resolve(prefix + path);
            return folder->hasFile(prefix + path) ? folder->open(prefix + path) : nullptr;
        };
}

Value readJson(const ByteSource &bytes, std::string_view path)
{
    constexpr std::int64_t maxJsonBytes = 100'000'000;
    if (bytes.size() > maxJsonBytes)
        throw Error(fmt::format("'{}' is over the limit of {}", printable(path), formatBytes(maxJsonBytes)));
    const std::string text = bytes.readText(0, bytes.size());
    try {
        return parseJson(text);
    } catch (const Error &error) {
        throw Error(fmt::format("'{}': {}", printable(path), error.what()));
    }
}

} // namespace tensorgraft::orbax
