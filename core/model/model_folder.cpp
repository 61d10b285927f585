#include "core/model/model_folder.h"

#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/io/folder.h"

#include <algorithm>
#include <filesystem>

namespace tensorgraft {
namespace {

constexpr std::int64_t maxConfigBytes = 16'000'000;

const Value &known(std::string_view field)
{
    static const Value all = parseJson(readSmallFile(resourcePath("model_folders.json"), maxConfigBytes));
    return all.at(field);
}

bool isOneOf(std::string_view name, std::string_view field)
{
    return std::ranges::count(known(field).asList(), Value(name)) > 0;
}

bool startsWithOneOf(std::string_view name, std::string_view field)
{
    return std::ranges::any_of(known(field).asList(),
                               [&](const Value &part) { return name.starts_with(part.asText()); });
}

bool endsWithOneOf(std::string_view name, std::string_view field)
{
    return std::ranges::any_of(known(field).asList(),
                               [&](const Value &part) { return name.ends_with(part.asText()); });
}

/// Any program may have a `config.json`; a library's has one of its fields.
bool hasLibraryConfig(const Folder &folder)
{
    return std::ranges::any_of(known("configs").asMap(), [&](const Field &kind) {
        try {
            const Value config = parseJson(readSmallFile(folder.resolve(kind.name), maxConfigBytes));
            return std::ranges::any_of(kind.value.asList(),
                                       [&](const Value &field) { return config.find(field.asText()); });
        } catch (const Error &) {
            return false;
        }
    });
}

} // namespace

std::vector<std::string> companionsOf(const Checkpoint &checkpoint)
{
    const FolderPtr &folder = checkpoint.folder();
    if (!folder || !hasConfig(*folder))
        return {};
    std::error_code absent;
    const bool isNamedAsFolder = std::filesystem::is_directory(checkpoint.path(), absent);
    const bool isRecognised = hasLibraryConfig(*folder);
    const bool isStandard = std::ranges::any_of(folder->openedFiles(), [](const FileStamp &file) {
        return isStandardWeightsName(std::filesystem::path(file.path).filename().string());
    });
    // Each alone is met by chance in a folder of downloads.
    if (int{isNamedAsFolder} + int{isRecognised} + int{isStandard} < 2)
        return {};

    std::vector<std::string> names = folder->list();
    std::erase_if(names, [&](const std::string &name) {
        const bool isLikeOne =
            startsWithOneOf(name, "companion_beginnings") || endsWithOneOf(name, "companion_endings");
        return !(isOneOf(name, "loaded_files") || (isNamedAsFolder && isRecognised && isLikeOne)) ||
               !folder->hasFile(name);
    });
    return names;
}

bool hasConfig(const Folder &folder)
{
    return std::ranges::any_of(known("configs").asMap(),
                               [&](const Field &kind) { return folder.hasFile(kind.name); });
}

bool isStandardWeightsName(std::string_view name)
{
    return endsWithOneOf(name, "weight_endings") &&
           isOneOf(name.substr(0, name.find_first_of(".-")), "weight_stems");
}

} // namespace tensorgraft
