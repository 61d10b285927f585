#include "core/compute/torch/torch_interpreter.h"

#include "core/compute/torch/autocast.h"
#include "core/compute/torch/datum.h"
#include "core/compute/torch/lazy_ops.h"
#include "core/compute/torch/op_caller.h"
#include "core/compute/torch/optimiser.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/view_as_real.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/Logging.h>
#include <mutex>

namespace tensorgraft::compute {
namespace {

/// LibTorch's warnings are for a model's author.
class Silence final : public c10::WarningHandler {
public:
    void process(const c10::Warning & /*warning*/) override {}
};

/// Carries what the caller's own function threw past the handler of LibTorch's failures.
struct Passing : std::exception {
    std::exception_ptr thrown = std::current_exception();
};

ElementReader passing(ElementReader reader)
{
    return [reader = std::move(reader)](std::int64_t first, std::int64_t count, std::byte *out) {
        try {
            reader(first, count, out);
        } catch (...) {
            throw Passing();
        }
    };
}

/// It learns only once it has an optimiser.
class TorchInterpreter final : public Learner {
public:
    explicit TorchInterpreter(int gpu, const std::optional<Optimisation> &how = {})
        : m_gpu(gpu), m_device(deviceOf(gpu)), m_caller(m_device)
    {
        // No message of ours shows a backtrace, and a search meets thousands of shapes that do not fit.
        static std::once_flag once;
        std::call_once(once, [] { c10::SetStackTraceFetcher([] { return std::string(); }); });
        useFullPrecision(gpu);
        if (how)
            m_optimiser.emplace(*how, m_device);
    }

    DatumPtr load(DType dtype, const Shape &shape, const ElementReader &reader) override
    {
        return guarded([&] {
            return std::make_shared<TorchDatum>(c10::IValue(
                LazyTensor(dtype, shape, passing(std::cref(reader))).whole(m_device, Threads::One)));
        });
    }

    DatumPtr lazy(DType dtype, const Shape &shape, ElementReader reader) override
    {
        return m_optimiser
                   ? load(dtype, shape, reader)
                   : std::make_shared<TorchDatum>(LazyTensor(dtype, shape, passing(std::move(reader))));
    }

    std::vector<DatumPtr> call(const GraphNode &node,
                               const std::function<DatumPtr(ValueId)> &valueOf) override
    {
        // Asked before LibTorch is entered, since `valueOf` may itself call a node.
        std::vector<std::pair<ValueId, DatumPtr>> inputs;
        bool hasLazyInput = false;
        node.forEachInput([&](ValueId value) {
            const DatumPtr &datum = inputs.emplace_back(value, valueOf(value)).second;
            if (!datum)
                throw Error("an input of " + node.op + " has no value");
            hasLazyInput = hasLazyInput || TorchDatum::of(*datum).lazy();
        });
        const auto inputAt = [&](ValueId value) {
            return std::ranges::find(inputs, value, &std::pair<ValueId, DatumPtr>::first)->second;
        };
        return guarded([&]() -> std::vector<DatumPtr> {
            std::optional<AutocastGuard> autocast;
            if (node.autocast)
                autocast.emplace(m_device.type(), scalarTypeOf(*node.autocast));
            if (DatumPtr result =
                    hasLazyInput && !autocast ? callWithoutReadingWhole(node, inputAt, m_device) : nullptr)
                return {std::move(result)};
            const at::AutoGradMode gradients(m_isRecording && !node.isWithoutGradients);
            std::vector<DatumPtr> results;
            for (c10::IValue &value : m_caller.call(
                     node, [&](ValueId id) { return TorchDatum::of(*inputAt(id)).value(m_device); }))
                results.push_back(std::make_shared<TorchDatum>(std::move(value)));
            return results;
        });
    }

    NamedArray read(const Datum &datum) override
    {
        return guarded([&] { return arrayOf({}, tensorOf(datum)); });
    }

    void visit(const Datum &datum, const std::function<void(std::span<const float>)> &action) override
    {
        const at::Tensor floats = guarded(
            [&] { return realOf(tensorOf(datum)).to(at::kCPU, at::kFloat).resolve_neg().contiguous(); });
        action({floats.const_data_ptr<float>(), static_cast<std::size_t>(floats.numel())});
    }

    DatumPtr parameter(DType dtype, const Shape &shape, const ElementReader &reader) override
    {
        DatumPtr datum = load(dtype, shape, reader);
        guarded([&] { m_optimiser->add(tensorOf(*datum)); });
        return datum;
    }

    void record(bool isRecording) override { m_isRecording = isRecording; }

    double backpropagate(const std::vector<DatumPtr> &outputs, const NamedArrays &targets,
                         double share) override
    {
        return guarded([&] {
            const at::AutoGradMode withGradients(true);
            std::vector<at::Tensor> tensors;
            for (std::size_t i = 0; i < targets.size(); ++i) {
                const at::Tensor output = realOf(tensorOf(*outputs.at(i)));
                const bool hasRows = output.dim() > 0 && !targets[i].shape.empty();
                tensors.push_back(hasRows ? output.slice(0, 0, targets[i].shape[0]) : output);
            }
            return m_optimiser->backpropagate(tensors, targets, share);
        });
    }

    void step() override
    {
        guarded([&] { m_optimiser->step(); });
    }

    bool isReached(const Datum &parameter) const override
    {
        return !m_optimiser->isUnreached(tensorOf(parameter));
    }

private:
    static at::Tensor realOf(const at::Tensor &tensor)
    {
        return tensor.is_complex() ? at::view_as_real(tensor.resolve_conj()) : tensor;
    }

    template <typename Action>
    std::invoke_result_t<Action> guarded(const Action &action)
    {
        useThreads(Threads::All);
        const c10::InferenceMode inference(!m_optimiser);
        const at::NoGradGuard withoutGradients;
        const c10::WarningUtils::WarningHandlerGuard quietly(&m_silence);
        try {
            return action();
        } catch (const Passing &passed) {
            std::rethrow_exception(passed.thrown);
        } catch (const Error &) {
            throw;
        } catch (const std::exception &) {
            rethrowAsError(m_gpu, {});
        }
    }

    at::Tensor tensorOf(const Datum &datum) const
    {
        const c10::IValue value = TorchDatum::of(datum).value(m_device);
        if (value.isScalar())
            return at::scalar_tensor(value.toScalar(), value.toScalar().type());
        if (!value.isTensor())
            throw Error("a value is None");
        return value.toTensor().layout() == at::kStrided ? value.toTensor() : value.toTensor().to_dense();
    }

    int m_gpu;
    at::Device m_device;
    OpCaller m_caller;
    Silence m_silence;
    std::optional<Optimiser> m_optimiser;
    bool m_isRecording = false;
};

} // namespace

std::unique_ptr<Interpreter> makeTorchInterpreter(int gpu)
{
    return std::make_unique<TorchInterpreter>(gpu);
}

std::unique_ptr<Learner> makeTorchLearner(const Optimisation &how, int gpu)
{
    return std::make_unique<TorchInterpreter>(gpu, how);
}

} // namespace tensorgraft::compute
