#include "core/model/adapters/layer_kinds.h"

#include "core/base/text.h"
#include "core/checkpoint/buffers.h"
#include "core/model/adapters/adapter_keys.h"

#include <algorithm>

namespace tensorgraft {
namespace {

const Value &layerData(std::string_view field)
{
    return adapterData("layers").at(field);
}

bool holdsOneOf(const std::string &name, std::string_view field)
{
    return std::ranges::any_of(layerData(field).asList(), [lower = lowerCase(name)](const Value &text) {
        return lower.find(text.asText()) != std::string::npos;
    });
}

std::string leafOf(const std::string &name)
{
    return name.substr(name.rfind('.') + 1);
}

bool hasGroups(const Value &config)
{
    return std::ranges::any_of(layerData("group_fields").asList(), [&](const Value &name) {
        const Value *field = config.find(name.asText());
        return field && *field != Value(1);
    });
}

} // namespace

std::vector<std::string> endsOf(const std::string &module)
{
    std::vector<std::string> ends;
    for (std::size_t dot = module.find('.'); dot != std::string::npos; dot = module.find('.', dot + 1))
        ends.push_back(module.substr(dot + 1));
    return ends;
}

LayerKinds::LayerKinds(const BaseWeights &weights, const Value &config)
    : m_weights(weights), m_hasGroups(hasGroups(config)), m_layers(orientationsOfLayers(weights))
{
    for (const auto &[name, weight] : weights) {
        if (weight->rank() > 1)
            m_outputCounts.insert(weight->shape()[0]);
        const std::string owner = ownerOf(name);
        const bool isUsual = leafOf(name) == "weight" || leafOf(name) == "bias";
        for (std::string module = owner; !module.empty(); module = ownerOf(module)) {
            if (module != owner || !isUsual)
                m_notCopied.insert(module);
            for (std::string &end : endsOf(module))
                m_notCopied.insert(std::move(end));
        }
    }
}

TensorPtr LayerKinds::biasOf(const std::string &name) const
{
    const auto found = m_weights.find(ownerOf(name) + ".bias");
    return found == m_weights.end() ? nullptr : found->second;
}

/// Neither in groups nor transposed.
bool LayerKinds::isPlainConvolution(const std::string &name) const
{
    const Shape &shape = m_weights.at(name)->shape();
    const TensorPtr bias = biasOf(name);
    // A group's inputs are a part of some layer's outputs.
    const bool mayHaveGroups = m_hasGroups || shape[1] == 1 ||
                               (shape[0] > shape[1] && shape[0] % shape[1] == 0 && shape[1] != 3 &&
                                !m_outputCounts.contains(shape[1]));
    return !mayHaveGroups && (!bias || bias->count() == shape[0]) && !holdsOneOf(name, "other_convolutions");
}

bool LayerKinds::takesLora(const std::string &name) const
{
    const Tensor &weight = *m_weights.at(name);
    const std::string module = ownerOf(name);
    if (!name.ends_with(".weight") || weight.rank() < 2 || weight.rank() > 5 || weight.count() == 0 ||
        !isFloating(weight.dtype()) || holdsOneOf(name, "not_called"))
        return false;
    if (!isInNumberedLayer(module) && (namesTiedHead(name) || isListed(layerData("heads"), leafOf(module))))
        return false;
    // Some attention modules read the weights of their layers, and never call them.
    const std::string parent = ownerOf(module).empty() ? "" : ownerOf(module) + '.';
    if (std::ranges::any_of(layerData("beside_not_called").asList(),
                            [&](const Value &other) { return m_weights.contains(parent + other.asText()); }))
        return false;
    const TensorPtr bias = biasOf(name);
    if (bias && bias->rank() != 1)
        return false;
    // A member of a Sequential is known by the name of that.
    const std::string leaf = leafOf(parseInteger(leafOf(module)) ? ownerOf(module) : module);
    const bool isLayer = bias || (holdsOneOf(leaf, "linear_words") && !holdsOneOf(leaf, "table_words")) ||
                         isListed(layerData("linear_names"), leaf);
    if (weight.rank() == 2)
        return isLayer;
    return (isLayer || weight.rank() > 3) && isPlainConvolution(name);
}

bool LayerKinds::isTransposed(const std::string &name) const
{
    const Shape &shape = m_weights.at(name)->shape();
    if (shape.size() != 2)
        return false;
    if (const TensorPtr bias = biasOf(name); bias && shape[0] != shape[1])
        return bias->count() == shape[1];
    return m_layers.areTransposedIn(ownerOf(ownerOf(name))).value_or(false);
}

bool LayerKinds::canBeCopied(const std::string &module) const
{
    return !module.empty() && !m_notCopied.contains(module);
}

} // namespace tensorgraft
