#include "core/jobs/model_needs.h"

#include "core/base/text.h"
#include "core/run/export/library_folder.h"
#include "core/run/export/model_name.h"
#include "core/storage/hub_name.h"

#include <fmt/core.h>

#include <filesystem>

namespace tensorgraft::jobs {

ModelNeeds needsOf(const std::string &checkpoint, const std::string &code)
{
    const std::string &model = code.empty() ? checkpoint : code;
    const bool isRemote = isHubPath(model) && !model.ends_with(".pt2");
    const ModelKind kind = isRemote ? ModelKind::None : kindOfModel(model);
    if (kind != ModelKind::None || !code.empty())
        return {code, false,
                kind != ModelKind::None && kind != ModelKind::Package && kind != ModelKind::Trace};
    const std::string folder = std::filesystem::path(checkpoint).parent_path();
    if (!isRemote && std::filesystem::is_regular_file(checkpoint) && isFolderWithCode(folder))
        return {folder, false, true};
    return {.lacksCode = true};
}

Remedy remedyFor(std::string_view error)
{
    if (error.ends_with("--trust-remote-code"))
        return Remedy::Trust;
    return error.find("--python") == std::string_view::npos ? Remedy::Other : Remedy::Python;
}

std::string folderToTrust(std::string_view error)
{
    // A name may hold a colon, and the cause has none.
    return std::string(error.substr(0, error.rfind(": ")));
}

std::string codeTemplateFor(const Rooted &weights)
{
    constexpr std::int64_t mostListed = 40;
    std::string listing;
    std::int64_t tensors = 0;
    for (const Item *item : weights.items()) {
        // In a comment, a key without line breaks stays text.
        if (item->isTensor() && tensors++ < mostListed)
            listing += fmt::format("#   {}  {}\n", printable(weights.keyOf(*item)),
                                   formatShape(item->tensor()->shape()));
    }
    if (tensors > mostListed)
        listing += fmt::format("#   and {} more\n", tensors - mostListed);
    return fmt::format(R"("""Builds a model for Tensorgraft, which then gives it the checkpoint's weights."""

import torch

# Its state dict must have these keys and shapes:
{}

def {}():
    # from my_project import MyModel
    # model = MyModel()
    # example = (torch.randn(1, 3, 224, 224),)
    # return model, example
    raise NotImplementedError("return the model here, with a tuple of example inputs")
)",
                       listing, templateFunction);
}

} // namespace tensorgraft::jobs
