#include "core/run/export/model_name.h"

#include "core/run/export/handed_graph.h"
#include "core/run/export/library_folder.h"
#include "core/run/export/open_model.h"
#include "core/run/export/trace.h"
#include "core/storage/hub_name.h"

#include <fmt/core.h>

#include <filesystem>

namespace tensorgraft {
namespace {

/// Python and TorchScript's loader read files by themselves.
ModelKind kindOnHub(const std::string &text)
{
    if (text.ends_with(".pt2"))
        return ModelKind::Package;
    if (isTrace(text))
        return ModelKind::Trace;
    const HubName name = parseHubName(text);
    throw FileError(text,
                    fmt::format("its code can be run only from disk; download it with `hf download {}{}{} "
                                "--local-dir DIR`, and name it there",
                                name.kind == "models" ? "" : "hf://" + name.kind + '/', name.repository,
                                name.revision == "main" ? "" : " --revision " + name.revision));
}

} // namespace

ModelKind kindOfModel(const std::string &text)
{
    if (isHubPath(text))
        return kindOnHub(text);
    std::error_code absent;
    const std::filesystem::file_status status = std::filesystem::status(text, absent);
    if (is_directory(status))
        return isFolderWithCode(text) ? ModelKind::Folder : ModelKind::None;
    if (text.ends_with(".pt2") || isHandedGraph(text))
        return ModelKind::Package;
    if (exists(status))
        return isTrace(text) ? ModelKind::Trace : ModelKind::None;
    if (text.starts_with("timm:"))
        return ModelKind::Timm;
    if (text.starts_with("torchvision:"))
        return ModelKind::Torchvision;
    const std::size_t colon = text.rfind(':');
    return colon != std::string::npos && text.substr(0, colon).ends_with(".py") ? ModelKind::PythonFile
                                                                                : ModelKind::None;
}

bool namesModel(const std::string &text)
{
    return kindOfModel(text) != ModelKind::None;
}

} // namespace tensorgraft
