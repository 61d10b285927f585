#include "core/model/folders/model_folder.h"

#include "core/checkpoint/joined_components.h"
#include "core/formats/open/candidates.h"
#include "core/formats/open/libraries.h"
#include "core/io/paths.h"
#include "core/model/folders/members.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

struct OpenedComponent {
    Component component;
    std::shared_ptr<Checkpoint> weights;
};

/// Without a library unless one would load that file. Where the folder was named, any file will do.
OpenedComponent openComponent(const std::string &path, const FolderChoice &choice, const Folder &folder,
                              const Member *member, bool isWhole, const Context &context)
{
    OpenedComponent opened{{.prefix = member ? member->prefix : ""}, openChoice(path, choice, context)};
    Component &component = opened.component;
    component.weightsName = fs::path(choice.path).filename();
    component.metadata = opened.weights->contents().metadata;
    component.hasOwnLoader = member && !member->ownClass.empty();

    const std::optional<WeightsName> name = parseWeightsName(component.weightsName);
    const std::vector<LibraryConfig> configs = configsIn(folder);
    auto found = std::ranges::find_if(configs, [&](const LibraryConfig &one) {
        const Value *named = one.config.find(one.library->weightsField);
        return (named && *named == Value(component.weightsName)) ||
               (name && (one.library->looksFor(name->plain) || name->isForeign()));
    });
    if (found == configs.end() && isWhole)
        found = configs.begin();
    if (found != configs.end()) {
        component.library = found->library->name;
        component.configName = found->library->configName;
        component.config = found->config;
    } else if (member && name) {
        const Library &library = libraryNamed(member->library);
        const Value config = configOrNull(folder, library.configName);
        component.library = library.name;
        component.configName = library.configName;
        component.config = config.isMap() ? config : Value::Map();
        // A module's class says how it loads; a part of a pipeline whose config is unknown does not.
        component.hasOwnLoader = component.hasOwnLoader || !library.fields.empty();
    }
    return opened;
}

bool hasWeights(const Folder &folder, const std::string &variant)
{
    const auto namesThem = [](const LibraryConfig &one) {
        return one.config.find(one.library->weightsField);
    };
    return std::ranges::any_of(configsIn(folder), namesThem) ||
           std::ranges::any_of(folder.list(),
                               [&](const std::string &name) { return isStandardWeightsName(name, variant); });
}

Contents joinComponents(const std::vector<OpenedComponent> &parts)
{
    Contents whole{.format = parts.front().weights->contents().format, .nests = false};
    std::map<std::string_view, std::set<std::string_view>> texts;
    for (const OpenedComponent &part : parts) {
        for (const auto &[name, text] : part.component.metadata)
            texts[name].insert(text);
    }
    std::set<std::string_view> named;
    std::vector<Child> children;
    for (const auto &[component, weights] : parts) {
        const std::string &prefix = component.prefix;
        whole.orderHasMeaning = whole.orderHasMeaning && weights->contents().orderHasMeaning;
        for (const Item &item : weights->items())
            children.push_back({{prefix + item.key}, item.node});
        for (const Finding &finding : weights->contents().findings) {
            Finding &added = whole.findings.emplace_back(finding);
            added.diagnostic.message.insert(0, prefix.empty() ? "" : prefix + ": ");
            for (std::string &key : added.keys)
                key.insert(0, prefix);
        }
        for (const auto &[name, text] : component.metadata) {
            if (!prefix.empty() && texts[name].size() > 1)
                whole.metadata.emplace_back(prefix + name, text);
            else if (named.insert(name).second)
                whole.metadata.emplace_back(name, text);
        }
    }
    whole.tree = mapNode(std::move(children), std::make_shared<JoinedComponents>());
    return whole;
}

/// `contents` are those of the parts together, or nothing where the only part's checkpoint serves as it is.
OpenedFolder assemble(const std::string &path, const std::string &top, std::vector<OpenedComponent> parts,
                      std::optional<Contents> contents, const std::vector<Member> &members, bool isWhole)
{
    OpenedFolder opened{parts.front().weights, {.isWhole = isWhole}};
    if (contents)
        opened.weights =
            std::make_shared<Checkpoint>(std::move(*contents), path, std::make_shared<Folder>(top));
    for (auto &[component, weights] : parts) {
        for (const FileStamp &file : weights->folder()->openedFiles()) {
            opened.folder.weightFiles.push_back(
                fs::path(file.path).lexically_normal().lexically_relative(fs::path(top).lexically_normal()));
            if (!contents)
                continue;
            // So that the whole knows its inputs.
            opened.weights->folder()->openTrusted(file.path);
            file.requireUnchanged();
        }
        if (!component.library.empty())
            opened.folder.components.push_back(std::move(component));
    }
    for (const Member &member : members) {
        if (!member.prefix.empty() && !opened.folder.components.empty())
            opened.folder.members.push_back(member.prefix);
    }
    return opened;
}

/// Nothing unless weights lie in a subfolder that the folder lists.
std::optional<OpenedFolder> openMembers(const std::string &path, const std::string &top,
                                        const Context &context, const std::string &variant)
{
    const std::vector<Member> members = membersOf(Folder(top));
    const auto folderOf = [&](const Member &member) { return Folder(fs::path(top) / member.prefix); };
    const auto isWeighted = [&](const Member &member) { return hasWeights(folderOf(member), variant); };
    if (std::ranges::none_of(members,
                             [&](const Member &one) { return !one.prefix.empty() && isWeighted(one); }))
        return std::nullopt;

    std::vector<OpenedComponent> parts;
    std::vector<std::string> bare;
    for (const Member &member : members) {
        const Folder folder = folderOf(member);
        if (isWeighted(member))
            parts.push_back(openComponent(folder.path(), chooseInFolder(folder.path(), context, variant),
                                          folder, &member, true, context));
        else if (!member.prefix.empty() && !configsIn(folder).empty())
            bare.push_back(member.prefix);
    }
    Contents contents = joinComponents(parts);
    for (const std::string &prefix : bare)
        contents.warn(fmt::format("{} has a config, but no weights that its library looks for", prefix));
    return assemble(path, top, std::move(parts), std::move(contents), members, true);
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

bool ModelFolder::hasVariant(std::string_view variant) const
{
    return std::ranges::any_of(weightFiles, [&](const std::string &file) {
        const std::optional<WeightsName> name = parseWeightsName(fs::path(file).filename().string());
        return name && name->variant == variant;
    });
}

OpenedFolder openFolder(const std::string &path, const Context &context, const std::string &variant)
{
    FolderChoice choice{path};
    std::string searched;
    while (needsChoice(choice.path, context)) {
        searched = choice.path;
        if (std::optional<OpenedFolder> opened = openMembers(path, searched, context, variant))
            return std::move(*opened);
        choice = chooseInFolder(searched, context, variant);
    }

    // A checkpoint that is a folder has files of its own there, which are not all opened at once.
    const bool isFolder = isFolderAt(choice.path);
    const bool isWhole = !searched.empty() && !isFolder;
    const Folder folder(isFolder              ? choice.path
                        : choice.isConfigured ? searched
                                              : fs::path(choice.path).parent_path().string());
    std::vector<Member> members = membersBeside(folder);
    const auto atTop = std::ranges::find(members, std::string(), &Member::prefix);
    const Member *member = atTop == members.end() ? nullptr : &*atTop;
    OpenedComponent part = openComponent(path, choice, folder, member, isWhole || isFolder, context);
    std::optional<Contents> contents;
    if (choice.isConfigured)
        contents = part.weights->contents();
    if (!member && !isWhole)
        members.clear();
    return assemble(path, folder.path(), {std::move(part)}, std::move(contents), members, isWhole);
}

} // namespace tensorgraft
