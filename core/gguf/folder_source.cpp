#include "core/gguf/folder_source.h"

#include "core/base/error.h"
#include "core/base/json.h"

namespace tensorgraft::gguf {

Value FolderSource::json(const std::string &path) const
{
    const std::string text = has(path) ? read(path) : "{}";
    try {
        return parseJson(text).asMap();
    } catch (const Error &error) {
        throw FileError(path, error.what());
    }
}

} // namespace tensorgraft::gguf
