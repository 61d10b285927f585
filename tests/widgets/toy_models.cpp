#include "tests/widgets/toy_models.h"

#include <algorithm>

namespace tensorgraft::testing {

NamedTensors model(const std::vector<std::pair<std::string, Shape>> &shapes)
{
    NamedTensors tensors;
    for (const auto &[pattern, shape] : shapes) {
        for (char layer = '0'; layer < (pattern.find('#') == std::string::npos ? '1' : '3'); ++layer) {
            std::string key = pattern;
            std::ranges::replace(key, '#', layer);
            tensors.emplace_back(key, counting(shape, 100.0F * static_cast<float>(tensors.size())));
        }
    }
    return tensors;
}

NamedTensors fused()
{
    return model(
        {{"blocks.#.qkv", {6}}, {"blocks.#.norm", {2}}, {"head.weight", {2, 3}}, {"head.bias", {2}}});
}

NamedTensors separate()
{
    return model({{"layers.#.query", {2}},
                  {"layers.#.key", {2}},
                  {"layers.#.value", {2}},
                  {"layers.#.ln", {2}},
                  {"classifier.weight", {2, 3}},
                  {"classifier.bias", {2}}});
}

const char *const splitRecipe = R"(tensorgraft: 1
params: {factor: 1}
rules:
  # Three in one.
  - from: blocks.<i>.qkv
    to: [layers.<i>.query, layers.<i>.key, layers.<i>.value]
    ops:
      - split: {dim: 0}
  - from: blocks.<i>.norm
    to: layers.<i>.ln
    ops:
      - repeat: {dim: 0, times: <factor>}
)";

} // namespace tensorgraft::testing
