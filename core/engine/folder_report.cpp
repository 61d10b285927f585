#include "core/engine/folder_report.h"

#include "core/base/text.h"
#include "core/formats/open/libraries.h"
#include "core/model/folders/loaded_files.h"
#include "core/model/model.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;
using Action = FolderFile::Action;

constexpr std::size_t mostShown = 8;

/// The reasons for leaving a file that a note tells of.
constexpr std::pair<std::string_view, std::string_view> reasons[] = {
    {"other_copy", "other copies of the weights"},
    {"training_state", "training state"},
    {"not_loaded", "not loaded by the library, and copied only when the folder is named"},
    {"no_model", "no config shows that they belong to a model"},
    {"other_library", "they describe the model for another library"},
    {"decoded", "they describe quantised weights, which are decoded"},
    {"by_recipe", "the recipe leaves them out"},
    {"hidden", "hidden"},
    {"output", "the output itself"},
    {"cycle", "a link to a folder around it"},
    {"special", "a pipe, a socket or a device"},
};

template <typename Test>
std::vector<std::string> pathsWhere(const FolderOutput &folder, const Test &test)
{
    std::vector<std::string> paths;
    for (const FolderFile &file : folder.files) {
        if (test(file))
            paths.push_back(file.path);
    }
    return paths;
}

/// What a library would load lies beside weights that are in no model's folder.
void reportLookalikes(const Checkpoint &weights, const FolderOutput &folder, Diagnostics &diagnostics)
{
    const std::vector<std::string> names = pathsWhere(
        folder, [](const FolderFile &file) { return file.reason == "no_model" && isLoadedName(file.path); });
    const ModelFolder &model = modelOf(weights).folder;
    bool hasConfig = false;
    for (const std::string &name : names) {
        const auto library = std::ranges::find(allLibraries(), name, &Library::configName);
        if (library == allLibraries().end())
            continue;
        hasConfig = true;
        try {
            readConfig(*weights.folder(), name);
        } catch (const Error &error) {
            const auto isStandard = [](const std::string &file) { return isStandardWeightsName(file); };
            if (model.isWhole || std::ranges::any_of(model.weightFiles, isStandard))
                diagnostics.push_back(
                    {Severity::Problem, "left_out",
                     fmt::format("the model's other files cannot come along until its config is mended: {}",
                                 error.what())});
        }
    }
    if (!names.empty() && (hasConfig || model.isWhole))
        diagnostics.push_back(
            {Severity::Warning, "left_out",
             fmt::format(
                 "not copied, since no library's config shows that they belong to {}: {}; if they do, {}",
                 weights.path(), listSome(names, mostShown),
                 model.isWhole ? "copy them" : "name their folder or copy them")});
}

} // namespace

void reportFolder(const Plan &plan, const Checkpoint &weights, const FolderOutput &folder,
                  Diagnostics &diagnostics)
{
    for (const FolderFile &file : folder.files) {
        if (!file.obstacle.empty())
            diagnostics.push_back({Severity::Problem, "left_out",
                                   fmt::format("{} cannot be copied: {}", file.from, file.obstacle)});
    }
    // A folder that has its config need not have all that a recipe would write with it.
    const bool hasSome = std::ranges::any_of(folder.files, [&](const FolderFile &file) {
        return file.reason != "recipe" && (file.isInOutput() || file.reason == "in_place") &&
               std::ranges::count(plan.output.files, file.path, &Field::name) > 0;
    });
    for (const Field &wanted : plan.output.files) {
        if (wanted.value.isNull() && !hasSome)
            diagnostics.push_back(
                {Severity::Warning, "left_out",
                 fmt::format(
                     "the folder gets no {}: the recipe leaves it to be copied, and there is none to copy",
                     wanted.name)});
    }
    reportLookalikes(weights, folder, diagnostics);

    for (const auto &[action, verb] :
         {std::pair(Action::Copied, "copied"), std::pair(Action::Rewritten, "rewritten")}) {
        const Action wanted = action;
        const auto paths = pathsWhere(folder, [&](const FolderFile &file) { return file.action == wanted; });
        if (!paths.empty())
            diagnostics.push_back(
                {Severity::Note, "carried",
                 fmt::format("{} from {}: {}", verb, folder.origin, listSome(paths, mostShown))});
    }
    std::vector<std::string> groups;
    for (const auto &reason : reasons) {
        const auto paths =
            pathsWhere(folder, [&](const FolderFile &file) { return file.reason == reason.first; });
        if (!paths.empty())
            groups.push_back(fmt::format("{} ({})", listSome(paths, mostShown), reason.second));
    }
    // A lone file's neighbours are of no interest.
    const ModelFolder &model = modelOf(weights).folder;
    if (!groups.empty() && (model.isWhole || !model.components.empty()))
        diagnostics.push_back({Severity::Note, "left_behind",
                               fmt::format("left in {}: {}", folder.origin, joinText(groups, "; "))});
}

} // namespace tensorgraft
