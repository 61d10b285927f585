// The one file with TorchScript's headers, which are very slow to compile.

#include "core/compute/torch/torch_script.h"

#include "core/compute/torch/bridge.h"
#include "core/compute/torch/optimiser.h"
#include "core/compute/torch/values.h"

#include <torch/csrc/jit/serialization/import.h>

namespace tensorgraft::compute {
namespace {

namespace jit = torch::jit;

/// Frees a model's code from what tracing wrote into it as constants: the device, and training mode.
struct CodeEditor {
    at::Device device;
    bool wasSavedInTraining;

    void edit(jit::Block &block) const
    {
        for (auto node = block.nodes().begin(); node != block.nodes().end(); ++node) {
            for (jit::Block *inner : node->blocks())
                edit(*inner);
            const jit::WithInsertPoint before(*node);
            const bool moves =
                node->kind() == c10::Symbol::aten("cuda") || node->kind() == c10::Symbol::aten("cpu");
            if (moves || namesDevice(**node)) {
                node->output()->replaceAllUsesWith(moves ? node->input(0)
                                                         : block.owningGraph()->insertConstant(device));
                node.destroyCurrent();
            } else if (wasSavedInTraining) {
                followMode(**node);
            }
        }
    }

    static bool namesDevice(jit::Node &node)
    {
        return (node.kind() == c10::prim::Constant || node.kind() == c10::aten::device) &&
               node.output()->type()->kind() == c10::TypeKind::DeviceObjType;
    }

    /// Makes dropout and batch norm ask their layer for the mode, as they do in a scripted model.
    static void followMode(jit::Node &node)
    {
        const c10::FunctionSchema *schema = node.kind().is_aten() ? node.maybeSchema() : nullptr;
        jit::Graph &graph = *node.owningGraph();
        if (!schema || graph.inputs().empty())
            return;
        const auto layer = graph.inputs()[0]->type()->cast<c10::ClassType>();
        // Without running statistics, a batch norm is told that it trains in either mode.
        const std::optional<int> statistics = schema->argumentIndexWithName("running_mean");
        if (!layer || !layer->hasAttribute("training") ||
            (statistics && node.input(*statistics)->mustBeNone()))
            return;
        for (const char *name : {"train", "training"}) {
            const std::optional<int> flag = schema->argumentIndexWithName(name);
            const auto constant = flag ? jit::toIValue(node.input(*flag)) : std::nullopt;
            if (constant && constant->isBool() && constant->toBool())
                node.replaceInput(*flag, graph.insertGetAttr(graph.inputs()[0], "training"));
        }
    }
};

class TorchScript final : public Script {
public:
    TorchScript(const std::string &path, int gpu) : m_gpu(gpu), m_module(jit::load(path, deviceOf(gpu)))
    {
        if (!m_module.find_method("forward"))
            throw Error("it has no method `forward`");
        const CodeEditor editor{deviceOf(gpu), m_module.is_training()};
        for (jit::Function *function : m_module._ivalue()->compilation_unit()->get_functions()) {
            if (function->isGraphFunction())
                editor.edit(*jit::toGraphFunction(*function).graph()->block());
        }
        findSlots(m_module._ivalue(), {});
    }

    const std::vector<Slot> &slotList() const override { return m_slots; }
    std::vector<Argument> arguments() const override { return argumentsOf(schema()); }

    void write(std::size_t slot, const std::byte *elements) override
    {
        guarded([&] {
            const at::Tensor values = wrapped(m_slots[slot].dtype, m_slots[slot].shape, elements);
            // In place where it can be, since a recurrent layer keeps a second list of its weights.
            if (tensorIn(slot).is_non_overlapping_and_dense())
                tensorIn(slot).copy_(values);
            else
                put(slot, values.clone().to(deviceOf(m_gpu)));
        });
    }

    NamedArray read(std::size_t slot) const override
    {
        return guarded([&] { return arrayOf(m_slots[slot].name, tensorIn(slot)); });
    }

    Evaluation evaluate(const Call &call) override
    {
        return guarded([&] {
            setTraining(false);
            std::vector<std::tuple<std::size_t, at::Tensor, at::Tensor>> buffers;
            for (std::size_t slot = 0; slot < m_slots.size(); ++slot) {
                if (!m_slots[slot].isParameter && tensorIn(slot).layout() == at::kStrided)
                    buffers.emplace_back(slot, tensorIn(slot), tensorIn(slot).clone());
            }
            const at::Tensor randomState = generator().get_state();
            Evaluation evaluation;
            for (const auto &[name, tensor] : forward(call))
                evaluation.outputs.push_back(arrayOf(name, tensor));
            evaluation.drewRandomNumbers = !randomState.equal(generator().get_state());
            for (const auto &[slot, buffer, before] : buffers) {
                put(slot, buffer);
                if (!buffer.equal(before))
                    buffer.copy_(before);
            }
            return evaluation;
        });
    }

    void startTraining(const Optimisation &how, const std::vector<bool> &frozen) override
    {
        guarded([&] {
            m_optimiser.emplace(how, deviceOf(m_gpu));
            for (std::size_t slot = 0; slot < m_slots.size(); ++slot) {
                const at::Tensor tensor = tensorIn(slot);
                if (!m_slots[slot].isParameter && frozen[slot])
                    m_frozenLayers.push_back(m_places[slot].layer);
                if (!m_slots[slot].isParameter || m_slots[slot].owner != slot ||
                    !(tensor.is_floating_point() || tensor.is_complex()))
                    continue;
                if (frozen[slot])
                    tensor.set_requires_grad(false);
                else
                    m_optimiser->add(tensor);
            }
        });
    }

    double train(const Call &call, const NamedArrays &targets) override
    {
        return guarded([&] {
            setTraining(true);
            const double loss = backpropagate(call, targets);
            m_optimiser->step();
            return loss;
        });
    }

    std::vector<std::string> unreached() const override
    {
        std::vector<std::string> names;
        for (std::size_t slot = 0; m_optimiser && slot < m_slots.size(); ++slot) {
            if (m_slots[slot].owner == slot && m_optimiser->isUnreached(tensorIn(slot)))
                names.push_back(m_slots[slot].name);
        }
        return names;
    }

private:
    struct Place {
        jit::ObjectPtr layer;
        std::size_t index;
    };

    template <typename Action>
    std::invoke_result_t<Action> guarded(const Action &action) const
    {
        useThreads(Threads::All);
        const at::NoGradGuard withoutGradients;
        // TorchScript fuses ops after a few calls, which would change the results in mid-run.
        const jit::GraphOptimizerEnabledGuard asWritten(false);
        try {
            return action();
        } catch (const std::exception &) {
            rethrowAsError(m_gpu, {});
        }
    }

    void findSlots(const jit::ObjectPtr &layer, const std::string &prefix)
    {
        m_layers.push_back(layer);
        const c10::ClassTypePtr type = layer->type();
        for (std::size_t i = 0; i < type->numAttributes(); ++i) {
            const c10::IValue value = layer->getSlot(i);
            const std::string name = prefix + type->getAttributeName(i);
            if (value.isDevice())
                layer->setSlot(i, deviceOf(m_gpu));
            else if (value.isModule())
                findSlots(value.toObject(), name + '.');
            else if (value.isTensor() && (type->is_parameter(i) || type->is_buffer(i)))
                addSlot(name, {layer, i}, type->is_parameter(i));
        }
    }

    void addSlot(const std::string &name, const Place &place, bool isParameter)
    {
        const std::size_t slot = m_slots.size();
        m_places.push_back(place);
        const at::Tensor tensor = tensorIn(slot);
        std::size_t owner = slot;
        if (tensor.layout() == at::kStrided && tensor.numel() > 0) {
            const std::size_t first = m_slotsByAddress.try_emplace(tensor.data_ptr(), slot).first->second;
            if (tensorIn(first).is_set_to(tensor) && tensorIn(first).dtype() == tensor.dtype())
                owner = first;
        }
        put(slot, tensorIn(owner));
        m_slots.push_back({name, dtypeOf(tensor.scalar_type()), tensor.sizes().vec(), isParameter, owner});
    }

    at::Tensor tensorIn(std::size_t slot) const
    {
        return m_places[slot].layer->getSlot(m_places[slot].index).toTensor();
    }
    void put(std::size_t slot, const at::Tensor &tensor)
    {
        m_places[slot].layer->setSlot(m_places[slot].index, tensor);
    }
    const c10::FunctionSchema &schema() const
    {
        return m_module.get_method("forward").function().getSchema();
    }
    at::Generator generator() const { return at::globalContext().defaultGenerator(deviceOf(m_gpu)); }

    void setTraining(bool isTraining)
    {
        for (const jit::ObjectPtr &layer : m_layers) {
            if (layer->type()->hasAttribute("training"))
                layer->setAttr("training", isTraining && std::ranges::count(m_frozenLayers, layer) == 0);
        }
    }

    Outputs forward(const Call &call)
    {
        Inputs inputs = inputsFor(schema(), call, deviceOf(m_gpu));
        return outputsOf(m_module.forward(std::move(inputs.values)), call.samples, inputs.isListOfSamples);
    }

    double backpropagate(const Call &call, const NamedArrays &targets)
    {
        const at::AutoGradMode withGradients(true);
        const Outputs outputs = forward(call);
        std::vector<at::Tensor> trained;
        for (const NamedArray &target : targets) {
            const auto output = std::ranges::find(outputs, target.name, &Outputs::value_type::first);
            trained.push_back(output == outputs.end() ? at::Tensor() : output->second);
        }
        return m_optimiser->backpropagate(trained, targets);
    }

    int m_gpu;
    jit::Module m_module;
    std::vector<jit::ObjectPtr> m_layers;
    std::vector<jit::ObjectPtr> m_frozenLayers;
    std::vector<Slot> m_slots;
    std::vector<Place> m_places;
    std::unordered_map<const void *, std::size_t> m_slotsByAddress;
    std::optional<Optimiser> m_optimiser;
};

} // namespace

std::unique_ptr<Script> loadTorchScript(const std::string &path, int gpu)
{
    useThreads(Threads::All);
    try {
        useFullPrecision(gpu);
        return std::make_unique<TorchScript>(path, gpu);
    } catch (const std::exception &) {
        rethrowAsError(gpu, {});
    }
}

} // namespace tensorgraft::compute
