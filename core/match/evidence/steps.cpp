#include "core/match/evidence/steps.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::matching {

OpStep step(std::string name, Value::Map arguments)
{
    return {.name = std::move(name), .arguments = std::move(arguments)};
}

bool sameSteps(const Steps &a, const Steps &b)
{
    return std::ranges::equal(a, b, [](const OpStep &x, const OpStep &y) {
        return x.name == y.name && x.when == y.when && x.arguments == y.arguments;
    });
}

OpStep regroupingStep(std::size_t axis, bool gathers, Value::Map sizes)
{
    std::string before;
    for (std::size_t earlier = 0; earlier < axis; ++earlier)
        before += fmt::format("a{} ", earlier);
    const std::string grouped = before + "(g n d) ...";
    const std::string whole = before + "(n g d) ...";
    sizes.insert(sizes.begin(), {"pattern", gathers ? grouped + " -> " + whole : whole + " -> " + grouped});
    return step("rearrange", std::move(sizes));
}

} // namespace tensorgraft::matching
