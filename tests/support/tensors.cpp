#include "tests/support/tensors.h"

#include "core/tensor/cast.h"
#include "core/tensor/stored.h"

#include <numeric>
#include <random>

namespace tensorgraft::testing {

TensorPtr floats(Shape shape, const std::vector<float> &values)
{
    if (elementCount(shape) != std::ssize(values))
        throw Error("the test's values do not fill its shape");
    return tensorInMemory(DType::Float32, std::move(shape), values.data());
}

TensorPtr counting(Shape shape, float start)
{
    std::vector<float> values(elementCount(shape));
    std::iota(values.begin(), values.end(), start);
    return floats(std::move(shape), values);
}

TensorPtr noise(Shape shape, unsigned seed)
{
    std::mt19937 random(seed);
    std::normal_distribution<float> normal;
    std::vector<float> values(elementCount(shape));
    for (float &value : values)
        value = normal(random);
    return floats(std::move(shape), values);
}

std::vector<float> valuesOf(const TensorPtr &tensor)
{
    return readFloats(*tensor, 0, tensor->count());
}

CheckpointPtr checkpointOf(const NamedTensors &tensors)
{
    std::vector<Child> children;
    for (const auto &[key, tensor] : tensors)
        children.push_back({{key}, tensorNode(tensor)});
    return std::make_shared<Checkpoint>(
        Contents{.tree = mapNode(std::move(children)), .format = "memory", .nests = false});
}

std::string errorOf(const std::function<void()> &action)
{
    try {
        action();
    } catch (const Error &error) {
        return error.what();
    }
    return "no error";
}

std::string elementsOf(const Tensor &tensor)
{
    const Buffer buffer = tensor.readAll();
    return {reinterpret_cast<const char *>(buffer.data()), static_cast<std::size_t>(buffer.size())};
}

} // namespace tensorgraft::testing
