#include "core/run/program/fresh_inputs.h"

#include "core/base/text.h"
#include "core/compute/op_traits.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace tensorgraft {
namespace {

using Numbers = std::vector<double>;
using Generator = std::mt19937_64;

constexpr std::int64_t maxMadeCount = std::int64_t{1} << 28;

bool isCalledMask(const std::string &name)
{
    return lowerCase(name).find("mask") != std::string::npos;
}

/// A complex number is two.
std::int64_t numbersIn(DType dtype, const Shape &shape)
{
    const std::int64_t count = elementCount(shape);
    if (count > maxMadeCount)
        throw Error(fmt::format("an input of shape {} is too large to be made up", formatShape(shape)));
    return count * (isComplex(dtype) ? 2 : 1);
}

Numbers numbersOf(const Tensor &tensor)
{
    Numbers numbers(numbersIn(tensor.dtype(), tensor.shape()));
    castElements(tensor.readAll().data(), componentType(tensor.dtype()),
                 reinterpret_cast<std::byte *>(numbers.data()), DType::Float64, std::ssize(numbers));
    return numbers;
}

TensorPtr tensorWith(const Numbers &numbers, DType dtype, const Shape &shape)
{
    std::vector<std::byte> bytes(bytesOf(dtype, elementCount(shape)));
    castElements(reinterpret_cast<const std::byte *>(numbers.data()), DType::Float64, bytes.data(),
                 componentType(dtype), std::ssize(numbers));
    return tensorInMemory(dtype, shape, bytes.data());
}

template <typename Distribution>
void draw(Numbers &numbers, Distribution distribution, Generator &generator)
{
    for (double &number : numbers)
        number = static_cast<double>(distribution(generator));
}

bool isMask(const Numbers &numbers)
{
    return std::ranges::all_of(numbers, [](double x) { return x == 0 || x == 1; }) ||
           std::ranges::all_of(numbers, [](double x) { return x == 0 || x < -9000; });
}

/// Padding may repeat a position.
bool countsUp(const Numbers &numbers, const Shape &shape)
{
    if (shape.empty() || shape.back() < 2)
        return false;
    for (std::int64_t i = 1; i < std::ssize(numbers); ++i) {
        const double step = numbers[i] - numbers[i - 1];
        if (i % shape.back() != 0 && step != 0 && step != 1)
            return false;
    }
    return true;
}

TensorPtr freshLike(const KeyedTensor &example, Generator &generator)
{
    const TensorPtr &tensor = example.tensor;
    if (tensor->count() < 2 || tensor->dtype() == DType::Bool || !isReal(componentType(tensor->dtype())))
        return tensor;
    Numbers numbers = numbersOf(*tensor);
    if (!std::ranges::all_of(numbers, [](double x) { return std::abs(x) < 0x1p53; }))
        return tensor;
    const auto [low, high] = std::ranges::minmax(numbers);
    if (isInteger(tensor->dtype())) {
        if (low == high || isMask(numbers) || countsUp(numbers, tensor->shape()))
            return tensor;
        draw(numbers,
             std::uniform_int_distribution(static_cast<std::int64_t>(low), static_cast<std::int64_t>(high)),
             generator);
    } else if (low == high && !isCalledMask(example.name)) {
        // Models are often exported with torch.zeros(), which would leave most weights without an effect.
        draw(numbers, std::normal_distribution(low, 1.0), generator);
    } else if (low == high || isMask(numbers)) {
        return tensor;
    } else if (low >= 0) {
        draw(numbers, std::uniform_real_distribution(low, high), generator);
    } else {
        const auto count = static_cast<double>(numbers.size());
        const double mean = std::reduce(numbers.begin(), numbers.end()) / count;
        double squares = 0;
        for (const double number : numbers)
            squares += (number - mean) * (number - mean);
        draw(numbers, std::normal_distribution(mean, std::sqrt(squares / count)), generator);
    }
    return tensorWith(numbers, tensor->dtype(), tensor->shape());
}

/// Each input has its own, so that two models get the same input whatever else they take.
Generator generatorFor(const Shape &shape, std::int64_t seed, std::int64_t earlierAlike)
{
    std::seed_seq seeds{seed, seed >> 32, elementCount(shape), earlierAlike};
    return Generator(seeds);
}

std::size_t distinctIn(const Tensor &tensor)
{
    Numbers numbers = isReal(componentType(tensor.dtype())) ? numbersOf(tensor) : Numbers();
    std::erase_if(numbers, [](double x) { return std::isnan(x); });
    std::ranges::sort(numbers);
    return numbers.size() - std::ranges::unique(numbers).size();
}

/// Of the first embedding that takes the input's very elements as its indices; zero without one.
std::int64_t rowsIndexedBy(compute::ValueId input, const compute::Graph &graph)
{
    constexpr std::string_view moves[] = {"view",      "reshape", "flatten", "squeeze",   "unsqueeze",
                                          "transpose", "t",       "to",      "contiguous"};
    std::vector<bool> isInput(graph.values.size());
    isInput[input] = true;
    for (const compute::GraphNode &node : graph.nodes) {
        const std::string_view name = compute::baseNameOf(node.op);
        const compute::Operand *taken = node.find(name == "embedding" ? "indices" : "self");
        if (!taken || taken->kind != compute::Operand::Kind::Value || !isInput[taken->integer])
            continue;
        const compute::Operand *table = node.find("weight");
        if (name == "embedding" && table && table->kind == compute::Operand::Kind::Value &&
            !graph.values[table->integer].shape.empty())
            return graph.values[table->integer].shape[0];
        if (std::ranges::count(moves, name) > 0 && node.results.size() == 1)
            isInput[node.results[0]] = true;
    }
    return 0;
}

} // namespace

KeyedTensors tellingInputs(const Program &program, std::int64_t seed)
{
    KeyedTensors inputs = program.examples;
    const KeyedTensors fresh = freshInputs(inputs, seed);
    bool anyVaries = false;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (distinctIn(*inputs[i].tensor) == 1)
            inputs[i] = fresh[i];
        const Tensor &tensor = *inputs[i].tensor;
        anyVaries =
            anyVaries || distinctIn(tensor) > (isInteger(tensor.dtype()) || tensor.dtype() == DType::Bool ||
                                                       isCalledMask(inputs[i].name)
                                                   ? 2
                                                   : 1);
    }
    for (std::size_t i = 0; i < inputs.size() && !anyVaries; ++i) {
        TensorPtr &tensor = inputs[i].tensor;
        if (const std::int64_t rows = rowsIndexedBy(program.graph.inputs[i].value, program.graph); rows > 1) {
            Numbers numbers(numbersIn(tensor->dtype(), tensor->shape()));
            Generator generator = generatorFor(tensor->shape(), seed, 0);
            draw(numbers, std::uniform_int_distribution<std::int64_t>(0, rows - 1), generator);
            tensor = tensorWith(numbers, tensor->dtype(), tensor->shape());
            anyVaries = true;
        }
    }
    if (!anyVaries)
        throw FileError(program.name, "its example inputs hardly vary, so they would prove little; give "
                                      "inputs with --input or --input-shape");
    return inputs;
}

KeyedTensors freshInputs(const KeyedTensors &examples, std::int64_t seed)
{
    std::map<std::pair<std::int64_t, bool>, std::int64_t> alike;
    KeyedTensors fresh;
    for (const KeyedTensor &example : examples) {
        std::int64_t &earlier = alike[{example.tensor->count(), isInteger(example.tensor->dtype())}];
        Generator generator = generatorFor(example.tensor->shape(), seed, earlier);
        fresh.push_back({example.name, freshLike(example, generator)});
        earlier += fresh.back().tensor == example.tensor ? 0 : 1;
    }
    return fresh;
}

TensorPtr inputOfShape(const std::string &name, DType dtype, const Shape &shape)
{
    if (dtype == DType::Bool || isCalledMask(name))
        return constantTensor(dtype, shape, 1);
    Numbers numbers(numbersIn(dtype, shape));
    Generator generator = generatorFor(shape, -1, 0);
    if (isInteger(dtype))
        draw(numbers, std::uniform_int_distribution(0, 1), generator);
    else
        draw(numbers, std::normal_distribution(0.0, 1.0), generator);
    return tensorWith(numbers, dtype, shape);
}

} // namespace tensorgraft
