#include "core/quantize/gguf_mix.h"

#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/io/file.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace tensorgraft {
namespace {

const Value &known()
{
    static const Value all = parseJson(readSmallFile(resourcePath("gguf_mixes.json"), 1 << 20));
    return all;
}

bool containsAny(std::string_view name, const Value &parts)
{
    return std::ranges::any_of(parts.asList(), [&](const Value &part) {
        return name.find(part.asText()) != std::string_view::npos;
    });
}

bool lists(const Value &list, const Value &item)
{
    return std::ranges::count(list.asList(), item) > 0;
}

bool isQuantised(const MixTensor &tensor)
{
    const std::int64_t count = elementCount(tensor.shape);
    const bool hasSeveralRows = count > 0 && tensor.shape.size() >= 2 && count > tensor.shape.back();
    return hasSeveralRows && tensor.name.ends_with("weight") && !containsAny(tensor.name, known().at("kept"));
}

std::string_view roleOf(std::string_view name, std::string_view head)
{
    if (name == head)
        return "head";
    for (const Field &role : known().at("roles").asMap()) {
        if (containsAny(name, role.value))
            return role.name;
    }
    return {};
}

/// The N of `blk.N.`.
std::int64_t layerOf(const std::string &name)
{
    const std::vector<std::string> words = splitText(name, '.');
    return words.size() > 1 ? parseInteger(words[1]).value_or(0) : 0;
}

/// The first and the last eighth, and every third between.
bool isFavoured(std::int64_t layer, std::int64_t layers)
{
    const std::int64_t eighth = layers / 8;
    return layer < eighth || layer >= layers * 7 / 8 || (layer - eighth) % 3 == 2;
}

bool fits(const Value &rule, const MixFacts &facts, bool inFavouredLayer)
{
    const auto agrees = [&](std::string_view field, const Value &fact) {
        const Value *wanted = rule.find(field);
        return !wanted || *wanted == fact;
    };
    const bool sharesHeads = facts.keyValueHeadCount != 0 && facts.keyValueHeadCount != facts.headCount;
    return agrees("favoured_layer", inFavouredLayer) && agrees("experts", facts.expertCount) &&
           agrees("architecture", facts.architecture) && agrees("blocks", facts.blockCount) &&
           agrees("shared_heads", sharesHeads);
}

GgmlType typeForRows(GgmlType type, std::int64_t rowLength)
{
    while (rowLength % ggmlBlockElements(type) != 0)
        type = parseGgmlType(known().at("fallbacks").at(ggmlTypeName(type)).asText());
    return type;
}

} // namespace

std::vector<std::string> ggufMixNames()
{
    std::vector<std::string> names;
    for (const Field &mix : known().at("mixes").asMap())
        names.push_back(mix.name);
    return names;
}

GgufMix ggufMix(std::string_view name, const std::vector<MixTensor> &tensors, const MixFacts &facts)
{
    const Value mixName = lowerCase(name);
    const Value *usual = known().at("mixes").find(mixName.asText());
    if (!usual)
        throw Error(fmt::format("GGUF has no quantisation '{}'; choose one of {}", printable(name),
                                joinText(ggufMixNames(), ", ")));
    const bool isTied = std::ranges::count(tensors, "output.weight", &MixTensor::name) == 0;
    const std::string_view head = isTied ? "token_embd.weight" : "output.weight";

    // Values are counted among the layers that have attention, which in a hybrid are not all.
    std::set<std::int64_t> attending;
    for (const MixTensor &tensor : tensors) {
        if (roleOf(tensor.name, head) == "value")
            attending.insert(layerOf(tensor.name));
    }
    const std::vector<std::int64_t> valueLayers(attending.begin(), attending.end());

    const auto wantedType = [&](const MixTensor &tensor) {
        const std::string_view role = roleOf(tensor.name, head);
        const std::int64_t layer = layerOf(tensor.name);
        const bool inFavouredLayer =
            role == "value" ? isFavoured(std::ranges::lower_bound(valueLayers, layer) - valueLayers.begin(),
                                         std::ssize(valueLayers))
                            : isFavoured(layer, facts.blockCount);
        for (const Value &rule : known().at("rules").asList()) {
            if (lists(rule.at("mixes"), mixName) && lists(rule.at("roles"), role) &&
                fits(rule, facts, inFavouredLayer))
                return rule.at("type").asText();
        }
        return usual->at("type").asText();
    };

    GgufMix mix{.fileType = static_cast<std::uint32_t>(usual->at("file_type").asInteger())};
    for (const MixTensor &tensor : tensors) {
        mix.types.emplace_back();
        if (isQuantised(tensor))
            mix.types.back() = typeForRows(parseGgmlType(wantedType(tensor)), tensor.shape.back());
    }
    return mix;
}

} // namespace tensorgraft
