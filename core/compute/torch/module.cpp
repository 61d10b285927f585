#include "core/compute/module.h"

#include "core/compute/torch/bridge.h"
#include "core/compute/torch/cuda.h"
#include "core/compute/torch/op_caller.h"
#include "core/compute/torch/torch_interpreter.h"
#include "core/compute/torch/torch_script.h"

#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/_upsample_bilinear2d_aa.h>
#include <ATen/ops/_upsample_nearest_exact2d.h>
#include <ATen/ops/_upsample_nearest_exact3d.h>
#include <ATen/ops/adaptive_avg_pool2d.h>
#include <ATen/ops/adaptive_avg_pool3d.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/exp.h>
#include <ATen/ops/linalg_pinv.h>
#include <ATen/ops/linalg_svd.h>
#include <ATen/ops/log.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/sqrt.h>
#include <ATen/ops/sum.h>
#include <ATen/ops/upsample_bicubic2d.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <ATen/ops/upsample_nearest2d.h>
#include <ATen/ops/upsample_nearest3d.h>
#include <ATen/ops/upsample_trilinear3d.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/api/include/torch/version.h>

namespace tensorgraft::compute {
namespace {

at::Tensor operand(const Array &array, at::Device device)
{
    return wrapped(array.dtype, array.shape, array.data).to(device);
}

/// As torch.nn.functional.interpolate chooses among these.
at::Tensor interpolate(const at::Tensor &batch, at::IntArrayRef grid, const Interpolation &how)
{
    const bool isFlat = grid.size() == 2;
    switch (how.mode) {
    case Interpolation::Mode::Nearest:
        return isFlat ? at::upsample_nearest2d(batch, grid) : at::upsample_nearest3d(batch, grid);
    case Interpolation::Mode::NearestExact:
        return isFlat ? at::_upsample_nearest_exact2d(batch, grid)
                      : at::_upsample_nearest_exact3d(batch, grid);
    case Interpolation::Mode::Area:
        return isFlat ? at::adaptive_avg_pool2d(batch, grid) : at::adaptive_avg_pool3d(batch, grid);
    case Interpolation::Mode::Linear:
        if (!isFlat)
            return at::upsample_trilinear3d(batch, grid, how.alignCorners);
        return how.antialias ? at::_upsample_bilinear2d_aa(batch, grid, how.alignCorners)
                             : at::upsample_bilinear2d(batch, grid, how.alignCorners);
    case Interpolation::Mode::Cubic: break;
    }
    return how.antialias ? at::_upsample_bicubic2d_aa(batch, grid, how.alignCorners)
                         : at::upsample_bicubic2d(batch, grid, how.alignCorners);
}

/// Writes into `out` where LibTorch can, because its own aligned allocations fragment the heap.
at::Tensor evaluate(const Task &task, at::Tensor out)
{
    const at::Tensor a = operand(task.inputs.front(), out.device());
    const at::Tensor b = task.inputs.size() > 1 ? operand(task.inputs[1], out.device()) : at::Tensor();
    switch (task.function) {
    case Function::Exp: return at::exp_out(out, a);
    case Function::Log: return at::log_out(out, a);
    case Function::SquareRoot: return at::sqrt_out(out, a);
    case Function::SumMiddleAxis: return at::sum_out(out, a, at::IntArrayRef{1});
    case Function::MatrixProduct: return at::mm_out(out, a, b);
    case Function::GramProduct: return at::mm_out(out, a.t(), at::mm(a, b));
    // On a GPU these would load a further large library, for one small matrix.
    case Function::PseudoInverse: return at::linalg_pinv(a.cpu());
    case Function::SingularValues: {
        const auto [u, values, vTransposed] = at::linalg_svd(a.cpu(), false);
        return at::cat({u, values.unsqueeze(0), vTransposed.t()});
    }
    case Function::Interpolate: break;
    default: throw Error("exact arithmetic is not done by LibTorch");
    }
    return interpolate(a.unsqueeze(0), at::IntArrayRef(task.shape).slice(1), task.interpolation).squeeze(0);
}

class TorchModule final : public Module {
public:
    std::string version() const override { return TORCH_VERSION; }
    void loadCuda() const override { m_whyNoCuda = loadTorchCuda(); }
    std::vector<std::string> gpus() const override { return gpuNames(); }

    std::string whyUnusable(int gpu) const override
    {
        if (!m_whyNoCuda.empty())
            return m_whyNoCuda;
        const auto count = std::ssize(gpuNames());
        if (gpu >= count) {
            return count == 0 ? "the NVIDIA driver lists no GPU"
                              : "the last GPU is cuda:" + std::to_string(count - 1);
        }
        try {
            at::ones({1}, deviceOf(gpu)).sum().item();
        } catch (const c10::Error &error) {
            return causeOf(error);
        }
        return {};
    }

    void run(const Task &task, int gpu, std::byte *out) const override
    {
        useThreads(Threads::One);
        const c10::InferenceMode withoutGradients;
        try {
            const at::Tensor result = wrapped(task.inputs.front().dtype, task.shape, out);
            result.copy_(evaluate(
                task, gpu == onCpu ? result
                                   : result.new_empty(task.shape, result.options().device(deviceOf(gpu)))));
        } catch (const c10::Error &) {
            rethrowAsError(gpu, "LibTorch failed: ");
        }
    }

    std::unique_ptr<Script> load(const std::string &path, int gpu) const override
    {
        return loadTorchScript(path, gpu);
    }

    std::unique_ptr<Interpreter> interpreter(int gpu) const override { return makeTorchInterpreter(gpu); }
    std::unique_ptr<Learner> learner(const Optimisation &how, int gpu) const override
    {
        return makeTorchLearner(how, gpu);
    }
    OpTraits traitsOf(const std::string &op) const override { return traitsFromSchema(op); }

private:
    mutable std::string m_whyNoCuda = "the CPU was asked for";
};

} // namespace
} // namespace tensorgraft::compute

const tensorgraft::compute::Module *tensorgraftComputeModule()
{
    static const auto *const module = new tensorgraft::compute::TorchModule;
    return module;
}
