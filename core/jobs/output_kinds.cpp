#include "core/jobs/output_kinds.h"

#include "core/base/text.h"
#include "core/formats/folder_format.h"
#include "core/io/paths.h"
#include "core/model/model.h"
#include "core/quantize/gguf_mix.h"
#include "core/storage/hub_name.h"

namespace tensorgraft::jobs {
namespace {

std::vector<OutputKind> listKinds()
{
    std::vector<OutputKind> kinds{{"model folder", {"/"}, {}, {"fp8"}}};
    for (const Format &format : allFormats()) {
        if (!format.extensions.empty())
            kinds.push_back({std::string(format.name),
                             {format.extensions.begin(), format.extensions.end()},
                             {},
                             format.name == "gguf" ? ggufMixNames() : std::vector<std::string>()});
    }
    for (const FolderFormat &writer : allFolderFormats())
        kinds.push_back({std::string(writer.format.name), {"/"}, std::string(writer.format.name)});
    return kinds;
}

const Checkpoint &layoutOf(const Plan &plan)
{
    return plan.target ? *plan.target->checkpoint() : *plan.inputs.front();
}

} // namespace

std::string_view OutputKind::endingOf(const std::string &path) const
{
    const auto found = std::ranges::find_if(
        endings, [lower = lowerCase(path)](const std::string &ending) { return lower.ends_with(ending); });
    return found == endings.end() ? std::string_view() : *found;
}

const std::vector<OutputKind> &outputKinds()
{
    static const std::vector<OutputKind> kinds = listKinds();
    return kinds;
}

const OutputKind &usualKindFor(const Plan &plan)
{
    const std::vector<OutputKind> &kinds = outputKinds();
    const Checkpoint &layout = layoutOf(plan);
    if (modelOf(layout).folder.isWhole && hasConfig(plan))
        return kinds.front();
    const auto named = std::ranges::find_if(kinds, [&](const OutputKind &kind) {
        return !kind.isFolder() && !kind.endingOf(layout.path()).empty();
    });
    return named != kinds.end() ? *named : *std::ranges::find(kinds, "safetensors", &OutputKind::name);
}

bool hasConfig(const Plan &plan)
{
    return !modelOf(layoutOf(plan)).folder.components.empty();
}

OutputRequest withFolderNamed(OutputRequest output)
{
    if (!output.path.ends_with('/') && !isHubPath(output.path) && isFolderAt(output.path))
        output.path += '/';
    return output;
}

} // namespace tensorgraft::jobs
