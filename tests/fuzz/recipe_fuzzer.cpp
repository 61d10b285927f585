#include "core/engine/output_tree.h"
#include "core/plan/plan.h"
#include "core/tensor/stored.h"

using namespace tensorgraft;

namespace {

CheckpointPtr smallCheckpoint()
{
    std::vector<Child> children;
    const std::vector<float> zeros(256);
    for (const char *key :
         {"blocks.0.attn.qkv.weight", "blocks.1.attn.qkv.weight", "a", "b", "head.weight", "x/y"})
        children.push_back({{key}, tensorNode(tensorInMemory(DType::Float32, {12, 4}, zeros.data()))});
    children.push_back({{"pos_embed"}, tensorNode(tensorInMemory(DType::Float32, {1, 17, 4}, zeros.data()))});
    children.push_back({{"betas"}, treeOf(Value::List{1, 2})});
    return std::make_shared<Checkpoint>(Contents{mapNode(std::move(children))});
}

} // namespace

/// Parses a recipe, and plans it in both directions, with a target and without.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size)
{
    static const CheckpointPtr checkpoint = smallCheckpoint();
    try {
        PlanRequest request{parseRecipe({reinterpret_cast<const char *>(data), size}), {{checkpoint}}};
        request.target = size % 2 == 0 ? checkpoint : nullptr;
        request.reverse = size % 3 == 0;
        Diagnostics diagnostics;
        assembleOutput(makePlan(request), size % 5 != 0, diagnostics);
    } catch (const Error &) {
        return 0;
    }
    return 0;
}
