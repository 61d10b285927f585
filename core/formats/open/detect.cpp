#include "core/formats/open/detect.h"

#include "core/formats/open/accidents.h"
#include "core/io/paths.h"

#include <algorithm>
#include <filesystem>

namespace tensorgraft {

namespace fs = std::filesystem;

Input inputAt(const std::string &path, const Context &context)
{
    std::error_code absent;
    if (isFolderAt(path))
        return {.path = path, .folder = std::make_shared<Folder>(path), .context = context};
    if (fs::is_symlink(path, absent) && !fs::exists(path, absent))
        throw FileError(path,
                        "it is a link to " + fs::read_symlink(path, absent).string() + ", which is missing");
    // TensorFlow names a checkpoint by what the names of its files start with.
    if (!isNameTaken(path) && isFileAt(path + ".index"))
        return inputAt(path + ".index", context);
    const bool isLikeModelName = std::ranges::count(path, '/') == 1 && !isHubPath(path) &&
                                 !path.starts_with('/') && !path.ends_with('/');
    if (isLikeModelName && !fs::exists(fs::path(path).parent_path(), absent) && !absent)
        throw FileError(path, "there is no such file or folder; a model on the Hub is named hf://" + path);
    const auto folder = std::make_shared<Folder>(fs::path(path).parent_path());
    return inputOf(folder->openTrusted(path), folder, context);
}

Input inputOf(ByteSourcePtr bytes, FolderPtr folder, const Context &context)
{
    Input input{
        .path = bytes->name(), .bytes = std::move(bytes), .folder = std::move(folder), .context = context};
    input.head = input.bytes->readText(0, std::min<std::int64_t>(input.bytes->size(), 4096));
    return input;
}

const Format *detectFormat(const Input &input)
{
    if (!input.isFolder() && failedDownload(input.head))
        return nullptr;
    for (const Format &format : allFormats()) {
        if (format.recognises(input))
            return &format;
    }
    return nullptr;
}

Contents readInput(const Input &input)
{
    try {
        if (const Format *format = detectFormat(input))
            return format->read(input);
        throw Error(whyUnreadable(input));
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw FileError(input.path, error.what());
    }
}

} // namespace tensorgraft
