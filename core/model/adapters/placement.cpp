#include "core/model/adapters/placement.h"

#include "core/base/text.h"

#include <algorithm>

namespace tensorgraft {
namespace {

bool hasMatrices(const AdaptedModule &module)
{
    return module.method == AdaptedModule::Method::LowRank && module.obstacle.empty() &&
           module.down.tensor->rank() == 2 && !module.isEmbedding;
}

bool fits(const ModuleChange &change, const Shape &shape, bool isTransposed)
{
    Shape made = {change.module.up.tensor->shape()[0], change.module.down.tensor->shape()[1]};
    if (isTransposed)
        std::swap(made[0], made[1]);
    if (shape.size() == 3 || change.experts() > 1)
        made.insert(made.begin(), change.experts());
    return made == shape;
}

PlacedModule placed(const AdaptedModule &module, const BaseWeights &weights, const ParameterFinder &find)
{
    PlacedModule best{{}, changeOf(module)};
    int fitting = 0;
    for (const AdaptedModule::Target &target : module.targets) {
        PlacedModule one{find(module, target.parameter), {module, target, best.change.isTransposed}};
        if (one.key.empty())
            continue;
        const TensorPtr &weight = weights.at(one.key);
        const bool isFit =
            weight && hasMatrices(module) &&
            (fits(one.change, weight->shape(), false) || fits(one.change, weight->shape(), true));
        fitting += isFit ? 1 : 0;
        if (isFit || best.key.empty())
            best = std::move(one);
    }
    if (fitting > 1)
        best.change.module.obstacle =
            "the adapter's halves fit several of its target_parameters; merge it with PEFT";
    return best;
}

void orientSquare(PlacedModule &placement, const Tensor &weight, const Orientations &layers,
                  const Orientations &stacks)
{
    ModuleChange &change = placement.change;
    if (weight.rank() == 3) {
        const std::optional<bool> others = stacks.areTransposedIn(ownerOf(placement.key));
        change.isTransposed = others.value_or(false);
        if (!others)
            change.module.obstacle = "the experts' matrices are square, and nothing tells which way round "
                                     "the adapter fits them; merge it with PEFT";
        return;
    }
    if (change.target.parameter != "weight") {
        change.isTransposed = false;
        return;
    }
    // The layers of a repeated block are of one class. Elsewhere a model may mix them.
    const std::string owner = ownerOf(ownerOf(placement.key));
    const std::optional<bool> others = layers.areTransposedIn(owner);
    if (!others || others == change.isTransposed)
        return;
    if (isInNumberedLayer(owner))
        change.isTransposed = *others;
    else
        change.module.obstacle = "the weight is square, and the layers beside it contradict the adapter's "
                                 "fan_in_fan_out; write a `merge_lora` rule for it";
}

} // namespace

std::string ownerOf(const std::string &key)
{
    const std::size_t dot = key.rfind('.');
    return dot == std::string::npos ? "" : key.substr(0, dot);
}

Orientations orientationsOfLayers(const BaseWeights &weights)
{
    Orientations layers;
    for (const auto &[key, weight] : weights) {
        if (!weight || weight->rank() != 2 || weight->shape()[0] == weight->shape()[1] ||
            !key.ends_with(".weight"))
            continue;
        const auto bias = weights.find(ownerOf(key) + ".bias");
        if (bias != weights.end() && bias->second)
            layers.add(ownerOf(ownerOf(key)), bias->second->count() == weight->shape()[1]);
    }
    return layers;
}

bool isInNumberedLayer(const std::string &owner)
{
    return std::ranges::any_of(splitText(owner, '.'),
                               [](const std::string &segment) { return parseInteger(segment).has_value(); });
}

std::vector<PlacedModule> placeModules(const std::vector<AdaptedModule> &modules, const BaseWeights &weights,
                                       const ParameterFinder &find)
{
    std::vector<PlacedModule> placements;
    std::vector<std::size_t> square;
    Orientations stacks;
    for (const AdaptedModule &module : modules) {
        PlacedModule &placement = placements.emplace_back(placed(module, weights, find));
        const TensorPtr weight = placement.key.empty() ? nullptr : weights.at(placement.key);
        ModuleChange &change = placement.change;
        change.isTransposed = module.isEmbedding || (change.isTransposed && hasMatrices(module));
        if (!weight || !hasMatrices(change.module))
            continue;
        const bool fitsTransposed = fits(change, weight->shape(), true);
        if (fitsTransposed && fits(change, weight->shape(), false)) {
            square.push_back(placements.size() - 1);
            continue;
        }
        change.isTransposed = fitsTransposed;
        if (weight->rank() == 3)
            stacks.add(ownerOf(placement.key), fitsTransposed);
    }
    const Orientations layers = square.empty() ? Orientations() : orientationsOfLayers(weights);
    for (const std::size_t index : square)
        orientSquare(placements[index], *weights.at(placements[index].key), layers, stacks);
    return placements;
}

} // namespace tensorgraft
