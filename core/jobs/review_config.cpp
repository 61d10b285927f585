#include "core/jobs/review_config.h"

#include "core/base/text.h"
#include "core/engine/conversion.h"
#include "core/io/folder.h"
#include "core/plan/stamp.h"

#include <algorithm>
#include <filesystem>
#include <ranges>

namespace tensorgraft::jobs {
namespace {

bool isJson(const std::string &name)
{
    return lowerCase(name).ends_with(".json");
}

bool isConfigOrCode(const Field &file)
{
    const std::string name = lowerCase(file.name);
    return !file.value.isNull() &&
           (isJson(name) || name.ends_with(".py") || name.ends_with(".yaml") || name.ends_with(".yml"));
}

auto configsAndCodeOf(const Plan &plan)
{
    return plan.output.files | std::views::filter(isConfigOrCode);
}

Metadata unstamped(Metadata metadata)
{
    writeStamp(metadata, std::nullopt);
    return metadata;
}

/// The plan itself may still lack tensors, and would then leave its configs unwritten.
std::map<std::string, std::string> textsWrittenBy(const Plan &plan, const Context &context)
{
    const Rooted &target = plan.target.value();
    Plan whole = makePlan({.sources = {{target.checkpoint()}},
                           .target = target.checkpoint(),
                           .sourceRoot = target.root(),
                           .targetRoot = target.root()},
                          context);
    whole.diagnostics.clear();
    whole.output.config = plan.output.config;
    whole.output.files = plan.output.files;
    return prepareConversion(whole, {"output/"}, context).folder.texts;
}

} // namespace

bool describeSameModel(const Plan &a, const Plan &b)
{
    return &a == &b || (a.output.config == b.output.config &&
                        std::ranges::equal(configsAndCodeOf(a), configsAndCodeOf(b)));
}

bool haveSameSettings(const Plan &a, const Plan &b)
{
    const auto dtypeOf = [](const PlannedTensor &planned) {
        return planned.tensor ? std::optional(planned.tensor->dtype()) : std::nullopt;
    };
    const Plan::Output &x = a.output;
    const Plan::Output &y = b.output;
    return &a == &b ||
           (x.root == y.root && x.keepRest == y.keepRest && x.values == y.values && x.files == y.files &&
            x.config == y.config && x.tokens == y.tokens && unstamped(x.metadata) == unstamped(y.metadata) &&
            std::ranges::equal(a.tensors, b.tensors, {}, dtypeOf, dtypeOf));
}

std::vector<std::string> configsWrittenBy(const Plan &plan)
{
    std::vector<std::string> names;
    if (!plan.output.config.empty())
        names.emplace_back("output.config");
    for (const Field &file : configsAndCodeOf(plan))
        names.push_back(file.name);
    return names;
}

bool changesConfig(const Plan &plan)
{
    return !plan.output.config.empty() || std::ranges::any_of(configsAndCodeOf(plan), isJson, &Field::name);
}

StudentConfig studentConfigFrom(const Plan &plan, const std::map<std::string, std::string> &texts)
{
    StudentConfig config;
    for (const Field &file : configsAndCodeOf(plan)) {
        // Code that a recipe brings along never runs.
        if (!isJson(file.name))
            config.unread.push_back(file.name);
        else if (file.value == Value(false))
            config.replacedFiles.push_back({file.name, Value()});
    }
    for (const auto &[path, text] : texts) {
        if (isJson(path))
            config.replacedFiles.push_back({path, text});
    }
    return config;
}

StudentConfig studentConfigFor(const Plan &plan, const std::string &model, const Context &context)
{
    const FolderPtr &folder = plan.target.value().checkpoint()->folder();
    std::error_code absent;
    if (!folder || !std::filesystem::equivalent(model, folder->path(), absent))
        return {.unread = configsWrittenBy(plan)};
    if (!changesConfig(plan))
        return studentConfigFrom(plan, {});
    return studentConfigFrom(plan, textsWrittenBy(plan, {context.stop}));
}

} // namespace tensorgraft::jobs
