#include "core/formats/format.h"

#include <filesystem>

namespace tensorgraft {
namespace {

Input inputAt(const std::string &path, const Context &context)
{
    Input input{.path = path, .context = context};
    std::error_code absent;
    if (std::filesystem::is_directory(path, absent)) {
        input.folder = std::make_shared<Folder>(path);
        return input;
    }
    input.folder = std::make_shared<Folder>(std::filesystem::path(path).parent_path());
    input.bytes = input.folder->openTrusted(path);
    input.head = input.bytes->readText(0, std::min<std::int64_t>(input.bytes->size(), 4096));
    return input;
}

} // namespace

CheckpointPtr openCheckpoint(const std::string &path, const Context &context)
{
    try {
        const Input input = inputAt(path, context);
        for (const Format &format : allFormats()) {
            if (format.recognises(input))
                return std::make_shared<Checkpoint>(format.read(input), path, input.folder);
        }
        throw Error("it is not a checkpoint in any format that Tensorgraft reads");
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw FileError(path, error.what());
    }
}

} // namespace tensorgraft
