#include "core/jobs/lora_merge.h"

#include "core/base/amount.h"
#include "core/base/text.h"
#include "core/edit/source_edits.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {
namespace {

std::vector<double> strengthsFrom(const Options &options)
{
    std::vector<double> strengths;
    for (const std::string &list : options.all("--strengths")) {
        for (const std::string &typed : splitText(list, ',')) {
            const std::string_view number = trimmed(typed);
            const bool isNegative = number.starts_with('-');
            const std::optional<double> size = parseAmount(number.substr(isNegative ? 1 : 0));
            if (!size)
                throw Error(
                    fmt::format("--strengths takes numbers with commas between them, not '{}'", list));
            strengths.push_back(isNegative ? -*size : *size);
        }
    }
    return strengths;
}

} // namespace

LoraMergeRequest openLoraMergeRequest(const Options &options, const Context &context)
{
    LoraMergeRequest request{.strengths = strengthsFrom(options), .how = loraOutputFrom(options)};
    const std::string variant = options.text("--variant");
    request.base = open(options.text("BASE"), context, variant);
    requireVariant(variant, {request.base.checkpoint});
    for (const std::string &path : options.all("ADAPTER"))
        request.adapters.push_back(open(path, context, variant));
    return request;
}

ConvertResult run(const LoraMergeRequest &request, const Context &context)
{
    if (isAdapter(request.base))
        throw FileError(request.base.checkpoint->path(), "it is an adapter; name the base first");
    std::vector<PlanSource> sources = {request.base};
    for (const PlanSource &adapter : request.adapters) {
        if (!isAdapter(adapter))
            throw FileError(adapter.checkpoint->path(),
                            "it is no adapter by itself; `merge` merges whole models");
        sources.push_back(adapter);
    }
    Recipe recipe{.name = "merge adapters"};
    const bool areAllFull = request.strengths == std::vector<double>(request.adapters.size(), 1);
    if (!areAllFull)
        recipe.strengths = request.strengths;
    return convertWith(std::move(recipe), std::move(sources), {}, request.how, context);
}

} // namespace tensorgraft::jobs
