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

    std::unique_ptr<Interpreter> interpreter(int /*gpu*/) const override
    {
        return m_real->interpreter(onCpu);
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
