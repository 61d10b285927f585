#include "core/prove/trace/made_inputs.h"

#include "core/run/program/fresh_inputs.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"

#include <algorithm>
#include <random>

namespace tensorgraft::proving {
namespace {

/// The rows of the smallest table that the input is looked up in; 0 when there is none.
std::int64_t rowsIndexedBy(const Dataflow &flow, ValueId input)
{
    std::int64_t rows = 0;
    for (const GraphNode &node : flow.graph.nodes) {
        const std::optional<ValueId> indices =
            opName(node) == "embedding" ? valueArgument(node, "indices") : std::nullopt;
        const std::optional<ValueId> table = indices ? valueArgument(node, "weight") : std::nullopt;
        if (table && flow.origin(*indices) == input && !flow.shapeOf(*table).empty())
            rows = std::min(rows > 0 ? rows : flow.shapeOf(*table)[0], flow.shapeOf(*table)[0]);
    }
    return rows;
}

bool leadsToAngles(const Dataflow &flow, ValueId input)
{
    constexpr std::size_t most = 24;
    const auto passes = [&](NodeId id) { return flow.weightsAt[id].empty(); };
    return std::ranges::any_of(
        flow.walk(flow.users[input], Dataflow::Direction::Downstream, most, passes), [&](NodeId id) {
            return isOneOf(flow.node(id), {"sin", "cos"}) && !flow.dependsOnWeights[flow.node(id).results[0]];
        });
}

} // namespace

KeyedTensors madeInputs(const KeyedTensors &examples, const Dataflow &flow, std::uint64_t seed)
{
    // Large angles would show the rounding of their frequencies.
    constexpr std::int64_t latestStep = 20;
    KeyedTensors made = freshInputs(examples, static_cast<std::int64_t>(seed >> 1U));
    std::mt19937_64 generator(seed);
    for (std::size_t i = 0; i < made.size(); ++i) {
        const ValueId input = flow.graph.inputs[i].value;
        TensorPtr &tensor = made[i].tensor;
        if (tensor != examples[i].tensor || !isReal(tensor->dtype()) || tensor->count() == 0)
            continue;
        std::vector<double> numbers = readDoubles(*tensor, 0, tensor->count());
        const bool isConstant = std::ranges::count(numbers, numbers[0]) == tensor->count();
        const std::int64_t width = tensor->rank() == 0 ? 1 : tensor->shape().back();
        if (const std::int64_t rows = rowsIndexedBy(flow, input); rows > 0) {
            std::ranges::generate(numbers, [&] { return static_cast<double>(generator() % rows); });
        } else if (isConstant && tensor->dtype() == DType::Bool && numbers[0] == 0) {
            // The first of each row stays, so that attention keeps a key.
            for (std::int64_t at = 0; at < tensor->count(); ++at)
                numbers[at] = at % width > 0 && generator() % 3 == 0 ? 1 : 0;
        } else if (isConstant && tensor->rank() < 2 && tensor->dtype() != DType::Bool &&
                   leadsToAngles(flow, input)) {
            const double unit = isInteger(tensor->dtype()) || numbers[0] > 1 ? 1 : 1.0 / latestStep;
            std::ranges::generate(numbers,
                                  [&] { return unit * static_cast<double>(1 + generator() % latestStep); });
        } else {
            continue;
        }
        tensor = cast(tensorInMemory(DType::Float64, tensor->shape(), numbers.data()), tensor->dtype());
    }
    return made;
}

} // namespace tensorgraft::proving
