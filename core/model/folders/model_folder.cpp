#include "core/model/folders/model_folder.h"

#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/format.h"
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

bool hasConfig(const Folder &folder)
{
    return std::ranges::any_of(known("configs").asMap(),
                               [&](const Field &kind) { return folder.hasFile(kind.name); });
}

} // namespace

const Component *ModelFolder::componentOf(std::string_view key) const
{
    const Component *found = nullptr;
    for (const Component &component : components) {
        if (key.starts_with(component.prefix) && (!found || component.prefix.size() > found->prefix.size()))
            found = &component;
    }
    return found;
}

OpenedFolder openFolder(const std::string &path, const Context &context, const std::string & /*variant*/)
{
    OpenedFolder opened{openCheckpoint(path, context)};
    const Folder &folder = *opened.weights->folder();
    if (!hasLibraryConfig(folder) || companionsOf(*opened.weights).sure.empty())
        return opened;
    const std::string name = folder.hasFile("config.json")           ? "config.json"
                             : folder.hasFile("adapter_config.json") ? "adapter_config.json"
                                                                     : "";
    if (name.empty())
        return opened;
    const Value config = parseJson(readSmallFile(folder.resolve(name), maxConfigBytes));
    const char *library = config.find("peft_type")      ? "peft"
                          : config.find("_class_name")  ? "diffusers"
                          : config.find("architecture") ? "timm"
                                                        : "transformers";
    opened.folder.components.push_back({"", library, name, config});
    return opened;
}

Companions companionsOf(const Checkpoint &checkpoint)
{
    const FolderPtr &folder = checkpoint.folder();
    std::error_code absent;
    const bool isNamedAsFolder = std::filesystem::is_directory(checkpoint.path(), absent);
    const bool isConfigured = folder && hasConfig(*folder);
    if (!folder || !(isConfigured || isNamedAsFolder))
        return {};
    const bool isRecognised = hasLibraryConfig(*folder);
    const bool isStandard = std::ranges::any_of(folder->openedFiles(), [](const FileStamp &file) {
        return isStandardWeightsName(std::filesystem::path(file.path).filename().string());
    });
    // Each alone is met by chance in a folder of downloads.
    const bool isModelFolder =
        isConfigured && int{isNamedAsFolder} + int{isRecognised} + int{isStandard} >= 2;

    Companions companions;
    for (const std::string &name : folder->list()) {
        const bool isLoaded = isOneOf(name, "loaded_files");
        const bool isLikeOne =
            startsWithOneOf(name, "companion_beginnings") || endsWithOneOf(name, "companion_endings");
        if (!(isLoaded || isLikeOne) || !folder->hasFile(name))
            continue;
        const bool isSure = isModelFolder && (isLoaded || (isNamedAsFolder && isRecognised));
        (isSure ? companions.sure : companions.possible).push_back(name);
    }
    return companions;
}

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

std::string withoutShardNumber(std::string_view stem)
{
    const std::vector<std::string> words = splitText(stem, '-');
    const bool isShard =
        words.size() == 4 && parseInteger(words[1]) && words[2] == "of" && parseInteger(words[3]);
    return isShard ? words[0] : std::string(stem);
}

bool isStandardWeightsName(std::string_view name)
{
    std::vector<std::string> parts = splitText(name, '.');
    if (parts.back() == "json" && std::erase(parts, "index") == 1)
        parts.pop_back();
    std::ranges::transform(parts, parts.begin(), withoutShardNumber);
    // Meta numbers its ranks: `consolidated.00.pth`.
    std::erase_if(parts, [](const std::string &part) {
        return isOneOf(part, "variants") || (part.size() == 2 && parseInteger(part));
    });
    return isOneOf(joinText(parts, "."), "weights");
}

} // namespace tensorgraft
