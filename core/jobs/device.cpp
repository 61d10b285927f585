#include "core/jobs/device.h"

#include "core/compute/compute.h"
#include "core/ops/op.h"
#include "core/recipe/recipe.h"

#include <algorithm>

namespace tensorgraft::jobs {

void dedicateTo(const std::string &device)
{
    compute::useOnly(device);
}

std::string deviceFor(const Recipe &recipe, const std::string &device)
{
    const bool computes = std::ranges::any_of(recipe.rules, [](const Rule &rule) {
        return std::ranges::any_of(rule.ops, [](const OpStep &step) {
            constexpr std::string_view onCpu[] = {
                "add",    "cast", "combine", "dequantize", "dequantize_mxfp4", "fold_weight_norm",
                "negate", "scale"};
            return findOp(step.name).group >= Op::Group::Adapt && std::ranges::count(onCpu, step.name) == 0;
        });
    });
    const std::string name = computes ? compute::status(device).device : std::string();
    return name.empty() ? "cpu" : name;
}

} // namespace tensorgraft::jobs
