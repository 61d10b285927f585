#include "core/compute/module.h"

#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>

// Stands in for the LibTorch module on a machine with a GPU. All is computed on the CPU by the real module,
// whose path is in REAL_MODULE. PRETEND_GPU says what the GPU is like:
//   full                has no memory at all (the default)
//   full-when-running   holds a model, and cannot run it
//   full-when-training  runs a model, and cannot take a third step
//   sound               works
//   wrong               gives results with a wrong first element
namespace tensorgraft::compute {
namespace {

bool gpuIs(std::string_view kind)
{
    const char *chosen = std::getenv("PRETEND_GPU");
    return kind == (chosen ? chosen : "full");
}

void failIf(bool isFull)
{
    if (isFull)
        throw GpuOutOfMemory("out of memory");
}

void spoil(std::byte *floats)
{
    if (gpuIs("wrong"))
        *reinterpret_cast<float *>(floats) += 1;
}

class ScriptOnGpu final : public Script {
public:
    explicit ScriptOnGpu(std::unique_ptr<Script> real) : m_real(std::move(real)) {}

    const std::vector<Slot> &slotList() const override { return m_real->slotList(); }
    std::vector<Argument> arguments() const override { return m_real->arguments(); }
    void write(std::size_t slot, const std::byte *elements) override { m_real->write(slot, elements); }
    NamedArray read(std::size_t slot) const override { return m_real->read(slot); }
    std::vector<std::string> unreached() const override { return m_real->unreached(); }

    Evaluation evaluate(const Call &call) override
    {
        failIf(gpuIs("full-when-running"));
        Evaluation evaluation = m_real->evaluate(call);
        spoil(evaluation.outputs.at(0).bytes.data());
        return evaluation;
    }

    void startTraining(const Optimisation &how, const std::vector<bool> &frozen) override
    {
        m_real->startTraining(how, frozen);
    }

    double train(const Call &call, const NamedArrays &targets) override
    {
        failIf(gpuIs("full-when-training") && ++m_steps == 3);
        return m_real->train(call, targets);
    }

private:
    std::unique_ptr<Script> m_real;
    int m_steps = 0;
};

class InterpreterOnGpu final : public Learner {
public:
    /// `learner` is `real`, or null.
    InterpreterOnGpu(std::unique_ptr<Interpreter> real, Learner *learner)
        : m_real(std::move(real)), m_learner(learner)
    {
    }

    DatumPtr load(DType dtype, const Shape &shape, const ElementReader &reader) override
    {
        failIf(gpuIs("full"));
        return m_real->load(dtype, shape, reader);
    }
    DatumPtr lazy(DType dtype, const Shape &shape, ElementReader reader) override
    {
        return m_real->lazy(dtype, shape, std::move(reader));
    }
    std::vector<DatumPtr> call(const GraphNode &node,
                               const std::function<DatumPtr(ValueId)> &valueOf) override
    {
        failIf(gpuIs("full-when-running"));
        return m_real->call(node, valueOf);
    }
    NamedArray read(const Datum &datum) override
    {
        NamedArray array = m_real->read(datum);
        spoil(array.bytes.data());
        return array;
    }
    void visit(const Datum &datum, const std::function<void(std::span<const float>)> &action) override
    {
        m_real->visit(datum, action);
    }

    DatumPtr parameter(DType dtype, const Shape &shape, const ElementReader &reader) override
    {
        return m_learner->parameter(dtype, shape, reader);
    }
    void record(bool isRecording) override { m_learner->record(isRecording); }
    double backpropagate(const std::vector<DatumPtr> &outputs, const NamedArrays &targets,
                         double share) override
    {
        return m_learner->backpropagate(outputs, targets, share);
    }
    void step() override
    {
        failIf(gpuIs("full-when-training") && ++m_steps == 3);
        m_learner->step();
    }
    bool isReached(const Datum &parameter) const override { return m_learner->isReached(parameter); }

private:
    std::unique_ptr<Interpreter> m_real;
    Learner *m_learner;
    int m_steps = 0;
};

class PretendGpu final : public Module {
public:
    std::string version() const override { return m_real->version(); }
    void loadCuda() const override { std::fputs("CUDA is loaded\n", stderr); }
    std::vector<std::string> gpus() const override { return {"Pretend"}; }
    std::string whyUnusable(int /*gpu*/) const override { return {}; }

    void run(const Task &task, int gpu, std::byte *out) const override
    {
        failIf(gpu != onCpu && gpuIs("full"));
        m_real->run(task, onCpu, out);
        if (gpu != onCpu)
            spoil(out);
    }

    std::unique_ptr<Script> load(const std::string &path, int gpu) const override
    {
        failIf(gpu != onCpu && gpuIs("full"));
        std::unique_ptr<Script> real = m_real->load(path, onCpu);
        return gpu == onCpu ? std::move(real) : std::make_unique<ScriptOnGpu>(std::move(real));
    }

    std::unique_ptr<Interpreter> interpreter(int gpu) const override
    {
        std::unique_ptr<Interpreter> real = m_real->interpreter(onCpu);
        return gpu == onCpu ? std::move(real) : std::make_unique<InterpreterOnGpu>(std::move(real), nullptr);
    }

    std::unique_ptr<Learner> learner(const Optimisation &how, int gpu) const override
    {
        std::unique_ptr<Learner> real = m_real->learner(how, onCpu);
        Learner *learner = real.get();
        return gpu == onCpu ? std::move(real) : std::make_unique<InterpreterOnGpu>(std::move(real), learner);
    }

    OpTraits traitsOf(const std::string &op) const override { return m_real->traitsOf(op); }

private:
    const Module *m_real = reinterpret_cast<decltype(&tensorgraftComputeModule)>(
        dlsym(dlopen(std::getenv("REAL_MODULE"), RTLD_LAZY), "tensorgraftComputeModule"))();
};

} // namespace
} // namespace tensorgraft::compute

const tensorgraft::compute::Module *tensorgraftComputeModule()
{
    static const tensorgraft::compute::PretendGpu module;
    return &module;
}
