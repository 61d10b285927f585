#include "core/model/adapters/diffusers_names.h"

#include "core/base/text.h"
#include "core/model/adapters/adapter_keys.h"
#include "core/tensor/views.h"

#include <algorithm>

namespace tensorgraft {
namespace {

/// Each segment is a number, or the longest known one that fits. Empty where there is none.
std::string dotted(std::string_view flat)
{
    std::vector<std::string> segments;
    for (flat.remove_prefix(1); !flat.empty(); flat.remove_prefix(segments.back().size() + 1)) {
        std::string_view longest = flat.substr(0, flat.find('_'));
        longest = parseInteger(longest) ? longest : "";
        for (const Value &segment : adapterData("segments").asList()) {
            if (segment.asText().size() > longest.size() && flat.starts_with(segment.asText() + '_'))
                longest = segment.asText();
        }
        if (longest.empty())
            return {};
        segments.emplace_back(longest);
    }
    return joinText(segments, ".");
}

} // namespace

std::string flattened(std::string name)
{
    std::ranges::replace(name, '.', '_');
    return '_' + name + '_';
}

std::string renamed(std::string flat, const Value &names)
{
    for (const auto &[from, to] : names.asMap()) {
        if (const std::size_t at = flat.find(from); at != std::string::npos)
            flat.replace(at, from.size(), to.asText());
    }
    return flat;
}

std::string nameInDiffusers(const AdaptedModule &module)
{
    const std::string_view prefix = modelNameOf(module.path).prefix;
    const bool isOfOtherLayout = prefix.ends_with('_') || isListed(adapterData("original_layouts"), prefix);
    if (!isOfOtherLayout && module.dialect != AdaptedModule::Dialect::Diffusers)
        return module.name;
    const std::string flat = flattened(module.name);
    for (const Value &rename : adapterData("renames").asList()) {
        const std::string other = rename.find("to_diffusers") ? renamed(flat, rename.at("names")) : flat;
        if (std::string name = other == flat ? "" : dotted(other); !name.empty())
            return name;
    }
    return isOfOtherLayout ? dotted(flat) : module.name;
}

std::vector<FusedShare> sharesOf(const AdaptedModule &module)
{
    if (module.method != AdaptedModule::Method::LowRank || !module.unsupported.empty() ||
        !module.down.tensor || !module.up.tensor || module.down.tensor->rank() != 2 ||
        module.hasMagnitudePerInput || module.component.empty())
        return {};
    const std::string flat = flattened(module.name);
    const Value::Map &fused = adapterData("fused").asMap();
    const auto layer =
        std::ranges::find_if(fused, [&](const Field &one) { return flat.ends_with(one.name); });
    if (layer == fused.end())
        return {};
    // Each share's outputs are a multiple of the inputs.
    const std::int64_t inputs = module.down.tensor->shape()[1];
    const std::int64_t outputs = module.up.tensor->shape().at(0);
    std::int64_t multiples = 0;
    for (const Field &share : layer->value.asMap())
        multiples += share.value.asInteger();
    const TensorPtr &magnitude = module.magnitude.tensor;
    if (outputs != multiples * inputs || (magnitude && magnitude->count() != outputs))
        return {};

    std::vector<FusedShare> shares;
    std::int64_t row = 0;
    for (const auto &[end, multiple] : layer->value.asMap()) {
        AdaptedModule &share = shares.emplace_back(FusedShare{module, row}).module;
        const std::int64_t rows = multiple.asInteger() * inputs;
        const std::string name = flat.substr(0, flat.size() - layer->name.size()) + end;
        share.name = name.substr(1, name.size() - 2);
        share.up.tensor = sliced(module.up.tensor, 0, row, rows);
        if (magnitude)
            share.magnitude.tensor = sliced(reshaped(magnitude, {outputs}), 0, row, rows);
        row += rows;
    }
    return shares;
}

} // namespace tensorgraft
