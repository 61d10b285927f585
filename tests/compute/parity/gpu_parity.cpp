// gpu_parity MODULE MODEL
// Runs every function of the LibTorch module, and evaluates and trains a model and a graph, on the CPU and on
// the first GPU. It links nothing of the project, so that it builds wherever there is a GPU.

#include "core/compute/module.h"
#include "tests/compute/parity/small_graph.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <functional>
#include <numeric>
#include <random>

namespace tensorgraft::compute {
namespace {

constexpr int skipped = 77;
constexpr double tolerance = 1e-4;

using Floats = std::vector<float>;

std::size_t countOf(const Shape &shape)
{
    return std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

/// From 0.5 to 1.5, where every function is defined.
NamedArray randomArray(const Shape &shape, unsigned seed)
{
    std::mt19937 random(seed);
    Floats values(countOf(shape));
    std::ranges::generate(values, [&] { return std::uniform_real_distribution(0.5F, 1.5F)(random); });
    const auto *bytes = reinterpret_cast<const std::byte *>(values.data());
    return {{}, DType::Float32, shape, {bytes, bytes + values.size() * sizeof(float)}};
}

Floats floatsOf(const NamedArray &array)
{
    Floats values(array.bytes.size() / sizeof(float));
    std::memcpy(values.data(), array.bytes.data(), array.bytes.size());
    return values;
}

class Parity {
public:
    explicit Parity(const Module &module) : m_module(module) {}

    int failures() const { return m_failures; }

    void checkFunctions()
    {
        const Shape matrix = {64, 96};
        using enum Function;
        for (const auto &[name, function] :
             {std::pair("exp", Exp), {"log", Log}, {"square root", SquareRoot}})
            checkTask(name, {function, {}, matrix}, {matrix});
        checkTask("sum", {SumMiddleAxis, {}, {8, 16}}, {{8, 32, 16}});
        checkTask("matrix product", {MatrixProduct, {}, {64, 48}}, {matrix, {96, 48}});
        checkTask("Gram product", {GramProduct, {}, {96, 48}}, {matrix, {96, 48}});
        checkTask("singular values", {SingularValues, {}, {64 + 1 + 16, 16}}, {{64, 16}});
        checkTask("pseudo-inverse", {PseudoInverse, {}, {96, 64}}, {matrix});
    }

    void checkResampling()
    {
        using enum Interpolation::Mode;
        for (const auto &[name, mode] : {std::pair<std::string, Interpolation::Mode>("nearest", Nearest),
                                         {"nearest-exact", NearestExact},
                                         {"area", Area},
                                         {"linear", Linear},
                                         {"cubic", Cubic}}) {
            const auto resample = [&](const std::string &title, const Shape &to, const Interpolation &how) {
                checkTask(title, {Function::Interpolate, {}, to, how},
                          {to.size() == 3 ? Shape{8, 14, 14} : Shape{8, 4, 7, 7}});
            };
            resample(name, {8, 24, 9}, {mode});
            if (mode != Cubic)
                resample(name + " in 3-D", {8, 6, 9, 5}, {mode});
            if (mode == Linear || mode == Cubic) {
                resample(name + ", corners aligned", {8, 24, 9}, {mode, true});
                resample(name + ", antialiased", {8, 24, 9}, {mode, false, true});
            }
        }
    }

    void checkModel(const std::string &path)
    {
        const Call call{{{randomArray({4, 3, 16, 16}, 1)}}, 4};
        check("model",
              [&](int gpu) { return floatsOf(m_module.load(path, gpu)->evaluate(call).outputs.at(0)); });
        using enum Objective::Loss;
        for (const auto &[name, loss] :
             {std::pair("training on MSE", MeanSquaredError), {"training on KL", KullbackLeibler}}) {
            // Adam turns the rounding of a gradient that should be zero into a whole step, so the weights may
            // differ where that changes nothing. The losses and the outputs may not.
            check(name, [&, loss = loss](int gpu) {
                const std::unique_ptr<Script> script = m_module.load(path, gpu);
                const Slot &first = script->slotList().front();
                script->write(0, randomArray(first.shape, 2).bytes.data());
                const NamedArray target = randomArray(script->evaluate(call).outputs.at(0).shape, 3);
                script->startTraining({{loss, 2}}, std::vector<bool>(script->slotList().size()));
                Floats losses(5);
                std::ranges::generate(losses,
                                      [&] { return static_cast<float>(script->train(call, {target})); });
                std::ranges::copy(floatsOf(script->evaluate(call).outputs.at(0)), std::back_inserter(losses));
                std::ranges::copy(floatsOf(script->read(0)), std::back_inserter(losses));
                return losses;
            });
        }
    }

    void checkGraph()
    {
        const Graph graph = smallGraph();
        const auto valuesIn = [&](Interpreter &interpreter, const auto &make) {
            std::vector<DatumPtr> values(graph.values.size());
            for (const Graph::Stored &stored : graph.stored) {
                const Shape &shape = graph.values[stored.value].shape;
                values[stored.value] = make(interpreter, shape,
                                            [array = randomArray(shape, stored.value)](
                                                std::int64_t first, std::int64_t count, std::byte *out) {
                                                std::memcpy(out, array.bytes.data() + first * sizeof(float),
                                                            count * sizeof(float));
                                            });
            }
            return values;
        };
        const auto outputOf = [&](Interpreter &interpreter, std::vector<DatumPtr> values) {
            for (const GraphNode &node : graph.nodes)
                values[node.results[0]] =
                    interpreter.call(node, [&](ValueId id) { return values[id]; }).at(0);
            return values.back();
        };
        check("graph", [&](int gpu) {
            const std::unique_ptr<Interpreter> interpreter = m_module.interpreter(gpu);
            const auto lazy = [](Interpreter &in, const Shape &shape, const ElementReader &reader) {
                return in.lazy(DType::Float32, shape, reader);
            };
            return floatsOf(interpreter->read(*outputOf(*interpreter, valuesIn(*interpreter, lazy))));
        });
        check("training a graph", [&](int gpu) {
            const std::unique_ptr<Learner> learner = m_module.learner({}, gpu);
            const auto parameter = [&](Interpreter &, const Shape &shape, const ElementReader &reader) {
                return learner->parameter(DType::Float32, shape, reader);
            };
            const std::vector<DatumPtr> values = valuesIn(*learner, parameter);
            learner->record(true);
            Floats losses(3);
            for (float &loss : losses) {
                const DatumPtr output = outputOf(*learner, values);
                loss = static_cast<float>(
                    learner->backpropagate({output}, {randomArray(output->shape(), 3)}, 1));
                learner->step();
            }
            std::ranges::copy(floatsOf(learner->read(*outputOf(*learner, values))),
                              std::back_inserter(losses));
            return losses;
        });
    }

private:
    void checkTask(const std::string &name, Task task, const std::vector<Shape> &shapes)
    {
        NamedArrays inputs;
        inputs.reserve(shapes.size());
        for (const Shape &shape : shapes) {
            inputs.push_back(randomArray(shape, inputs.size()));
            task.inputs.push_back({DType::Float32, shape, inputs.back().bytes.data()});
        }
        check(name, [&](int gpu) {
            Floats result(countOf(task.shape));
            m_module.run(task, gpu, reinterpret_cast<std::byte *>(result.data()));
            return result;
        });
    }

    void check(const std::string &name, const std::function<Floats(int gpu)> &compute)
    {
        const Floats wanted = compute(onCpu);
        const Floats found = compute(0);
        double worst = wanted.empty() || wanted.size() != found.size() ? HUGE_VAL : 0;
        for (std::size_t i = 0; i < wanted.size() && std::isfinite(worst); ++i) {
            const double error = std::abs(found[i] - wanted[i]) / std::max(1.0F, std::abs(wanted[i]));
            worst = std::isnan(error) ? error : std::max(worst, error);
        }
        const bool passes = worst <= tolerance;
        m_failures += passes ? 0 : 1;
        std::printf("%s  %-28s %.2g\n", passes ? "ok  " : "FAIL", name.c_str(), worst);
    }

    const Module &m_module;
    int m_failures = 0;
};

int run(const char *modulePath, const char *modelPath)
{
    void *library = dlopen(modulePath, RTLD_LAZY);
    void *entry = library ? dlsym(library, "tensorgraftComputeModule") : nullptr;
    if (!entry)
        throw Error(dlerror());
    const Module &module = *reinterpret_cast<decltype(&tensorgraftComputeModule)>(entry)();
    module.loadCuda();
    if (const std::string why = module.whyUnusable(0); !why.empty()) {
        std::printf("SKIPPED: LibTorch %s has no GPU to compare with: %s\n", module.version().c_str(),
                    why.c_str());
        return skipped;
    }
    std::printf("LibTorch %s, the CPU against %s; errors up to %g pass\n", module.version().c_str(),
                module.gpus().at(0).c_str(), tolerance);
    Parity parity(module);
    parity.checkFunctions();
    parity.checkResampling();
    parity.checkModel(modelPath);
    parity.checkGraph();
    return parity.failures() == 0 ? 0 : 1;
}

} // namespace
} // namespace tensorgraft::compute

int main(int argc, char **argv)
{
    try {
        if (argc != 3)
            throw tensorgraft::Error("usage: gpu_parity MODULE MODEL");
        return tensorgraft::compute::run(argv[1], argv[2]);
    } catch (const std::exception &error) {
        std::printf("FAIL  %s\n", error.what());
        return 2;
    }
}
