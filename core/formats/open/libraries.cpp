#include "core/formats/open/libraries.h"

#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/base/text.h"

#include <algorithm>
#include <fnmatch.h>

namespace tensorgraft {
namespace {

std::vector<std::string> textsOf(const Value *list)
{
    std::vector<std::string> texts;
    if (list)
        std::ranges::transform(list->asList(), std::back_inserter(texts), &Value::asText);
    return texts;
}

Library libraryFrom(const Field &entry)
{
    const Value &data = entry.value;
    const auto flag = [&](std::string_view name) { return data.find(name) && data.at(name).asBool(); };
    const Value *weightsField = data.find("weights_field");
    return {.name = entry.name,
            .configName = data.at("config").asText(),
            .fields = textsOf(data.find("fields")),
            .weights = textsOf(data.find("weights")),
            .weightsField = weightsField ? weightsField->asText() : "",
            .loads = textsOf(data.find("loads")),
            .loadsTokenizer = flag("tokenizer"),
            .readsShards = flag("shards"),
            .keepsName = flag("keeps_name"),
            .isAdapter = flag("adapter")};
}

/// Takes "-00001-of-00003" off the end.
bool removeShardNumber(std::string &part)
{
    std::vector<std::string> words = splitText(part, '-');
    const std::size_t count = words.size();
    if (count < 4 || !parseInteger(words[count - 3]) || words[count - 2] != "of" ||
        !parseInteger(words[count - 1]))
        return false;
    words.resize(count - 3);
    part = joinText(words, "-");
    return true;
}

} // namespace

bool Library::looksFor(std::string_view plainName) const
{
    return std::ranges::count(weights, plainName) > 0;
}

const std::vector<Library> &allLibraries()
{
    static const std::vector<Library> libraries = [] {
        std::vector<Library> all;
        std::ranges::transform(folderData("libraries").asMap(), std::back_inserter(all), libraryFrom);
        return all;
    }();
    return libraries;
}

const Library &libraryNamed(std::string_view name)
{
    const auto found = std::ranges::find(allLibraries(), name, &Library::name);
    if (found == allLibraries().end())
        throw FileError(resourcePath("model_folders.json"), "it lacks the library " + std::string(name));
    return *found;
}

const Value &folderData(std::string_view entry)
{
    static const Value all = parseJson(readSmallFile(resourcePath("model_folders.json"), maxConfigBytes));
    return all.at(entry);
}

std::vector<std::string> folderList(std::string_view entry)
{
    return textsOf(&folderData(entry));
}

bool isListed(const std::string &name, std::string_view entry)
{
    return std::ranges::any_of(folderData(entry).asList(), [&](const Value &pattern) {
        return ::fnmatch(pattern.asText().c_str(), name.c_str(), FNM_PATHNAME) == 0;
    });
}

bool recognises(const Library &library, const Value &config)
{
    return std::ranges::any_of(library.fields, [&](const std::string &field) { return config.find(field); });
}

Value readConfig(const Folder &folder, const std::string &name)
{
    const std::string path = folder.resolve(name);
    const std::string text = readSmallFile(path, maxConfigBytes);
    try {
        return parseJson(text);
    } catch (const Error &error) {
        throw FileError(path, error.what());
    }
}

Value configOrNull(const Folder &folder, const std::string &name)
{
    try {
        return folder.hasFile(name) ? readConfig(folder, name) : Value();
    } catch (const Error &) {
        return {};
    }
}

std::vector<LibraryConfig> configsIn(const Folder &folder)
{
    std::vector<LibraryConfig> found;
    std::map<std::string, Value> read;
    for (const Library &library : allLibraries()) {
        if (!read.contains(library.configName))
            read[library.configName] = configOrNull(folder, library.configName);
        if (recognises(library, read[library.configName]))
            found.push_back({&library, read[library.configName]});
    }
    return found;
}

bool WeightsName::isForeign() const
{
    return isListed(plain, "foreign_weights");
}

bool WeightsName::isAdapter() const
{
    return std::ranges::any_of(allLibraries(),
                               [&](const Library &one) { return one.isAdapter && one.looksFor(plain); });
}

std::optional<WeightsName> parseWeightsName(std::string_view name)
{
    WeightsName parsed;
    std::vector<std::string> parts = splitText(name, '.');
    for (std::string &part : parts)
        parsed.isShard = removeShardNumber(part) || parsed.isShard;
    parsed.isIndex = name.ends_with(".json") && std::erase(parts, "index") == 1;
    if (parsed.isIndex)
        parts.pop_back();
    // Meta numbers its ranks: `consolidated.01.pth`.
    const bool isRank = parts.size() == 3 && parts[1].size() == 2 && parseInteger(parts[1]);
    if (isRank) {
        parsed.isShard = true;
        parts = {parts[0], "00." + parts[2]};
    }
    // The variant stands before the extension, but in an index's name after it.
    if (parts.size() == 3) {
        const auto variant = parts.begin() + (parsed.isIndex && isNamedLikeWeights('.' + parts[1]) ? 2 : 1);
        parsed.variant = *variant;
        parts.erase(variant);
    }
    parsed.plain = joinText(parts, ".");
    const auto looksForIt = [&](const Library &library) { return library.looksFor(parsed.plain); };
    if (parsed.isForeign() || std::ranges::any_of(allLibraries(), looksForIt))
        return parsed;
    return std::nullopt;
}

bool isStandardWeightsName(std::string_view name, std::string_view variant)
{
    const std::optional<WeightsName> parsed = parseWeightsName(name);
    return parsed &&
           (parsed->variant.empty() || parsed->variant == variant || isListed(parsed->variant, "variants"));
}

bool isNamedLikeWeights(std::string_view name)
{
    return std::ranges::any_of(folderData("weights_extensions").asList(),
                               [&](const Value &extension) { return name.ends_with(extension.asText()); });
}

} // namespace tensorgraft
