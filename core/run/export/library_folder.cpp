#include "core/run/export/library_folder.h"

#include "core/base/text.h"
#include "core/formats/open/libraries.h"
#include "core/model/folders/members.h"
#include "core/model/plain_view.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

bool isBuilt(const LibraryConfig &found)
{
    return std::ranges::count(folderList("built_by_exporter"), found.library->name) > 0;
}

bool isAdapter(const LibraryConfig &found)
{
    return found.library->isAdapter;
}

bool isPipeline(const Folder &folder)
{
    return std::ranges::any_of(folderList("pipeline_indexes"),
                               [&](const std::string &name) { return folder.hasFile(name); });
}

void requireOneModel(const Folder &folder, const std::vector<LibraryConfig> &configs)
{
    if (isPipeline(folder)) {
        std::vector<std::string> models;
        for (const Member &member : membersOf(folder)) {
            if (!configsIn(Folder(folder.resolve(member.prefix))).empty())
                models.push_back(member.prefix);
        }
        throw FileError(folder.path(), "a pipeline is several models; name the subfolder of one" +
                                           (models.empty() ? "" : ": " + listSome(models, 8)));
    }
    if (std::ranges::any_of(configs, isAdapter))
        throw FileError(folder.path(), "an adapter is no whole model; merge it into its base first, with "
                                       "`tensorgraft convert BASE ADAPTER -o MERGED/`");
}

} // namespace

bool isFolderWithCode(const std::string &path)
{
    const Folder folder(path);
    const std::vector<LibraryConfig> configs = configsIn(folder);
    return std::ranges::any_of(configs, isBuilt) || std::ranges::any_of(configs, isAdapter) ||
           isPipeline(folder);
}

LibraryFolder::LibraryFolder(const std::string &path, const Context &context) : m_path(path)
{
    const Folder folder(path);
    const std::vector<LibraryConfig> configs = configsIn(folder);
    requireOneModel(folder, configs);
    const auto found = std::ranges::find_if(configs, isBuilt);
    if (found == configs.end())
        throw FileError(path, "no library recognises its config");
    m_component = {.library = found->library->name,
                   .configName = found->library->configName,
                   .config = found->config,
                   .weightsName = found->library->weights.front()};
    const auto holdsWeights = [](const std::string &name) {
        return isStandardWeightsName(name) || (isNamedLikeWeights(name) && !isListed(name, "training_state"));
    };
    if (std::ranges::none_of(folder.list(), holdsWeights))
        return;
    m_weights = openModel(path, context);
    for (const Component &component : modelOf(*m_weights).folder.components) {
        if (const auto name = parseWeightsName(component.weightsName); name && name->isForeign())
            throw FileError(path,
                            fmt::format("its weights, {}, are not torch's; `tensorgraft record` can run "
                                        "a JAX or Keras model",
                                        component.weightsName));
    }
}

KeyedTensors LibraryFolder::loadedTensors() const
{
    PlainView view(Rooted(m_weights, {std::string(wholeFile)}));
    const auto isQuantised = [](const PartedWeight &weight) { return weight.is(Composite::Kind::Quantised); };
    view.fold(isQuantised);
    for (const PartedWeight &weight : view.weights()) {
        if (isQuantised(weight) && !view.isFolded(weight))
            throw FileError(m_path, fmt::format("{} cannot be decoded: {}", weight.description(),
                                                weight.composite->obstacle));
    }
    return tensorsIn(*view.rooted().checkpoint());
}

CheckpointPtr LibraryFolder::holding(Contents weights) const
{
    // Its own files still count as inputs.
    const auto whole = std::make_shared<Checkpoint>(
        std::move(weights), m_path, m_weights ? m_weights->folder() : std::make_shared<Folder>(m_path));
    ModelFolder folder{.components = {m_component}, .isWhole = true};
    for (const Member &member : membersOf(*whole->folder())) {
        if (!member.prefix.empty())
            folder.members.push_back(member.prefix);
    }
    whole->setModel(std::make_shared<Model>(Model{std::move(folder)}));
    return whole;
}

} // namespace tensorgraft
