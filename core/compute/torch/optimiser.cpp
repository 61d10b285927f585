#include "core/compute/torch/optimiser.h"

#include "core/compute/torch/bridge.h"

#include <torch/optim/adamw.h>

namespace tensorgraft::compute {
namespace {

at::Tensor lossOf(const at::Tensor &output, const at::Tensor &target, const Objective &objective)
{
    const at::ScalarType wide = at::promote_types(output.scalar_type(), at::kFloat);
    const at::Tensor student = output.to(wide);
    const at::Tensor teacher = target.to(output.device(), wide);
    if (objective.loss == Objective::Loss::MeanSquaredError)
        return at::mse_loss(student, teacher);
    const double temperature = objective.temperature;
    const at::Tensor wanted = (teacher / temperature).log_softmax(-1);
    return (wanted.exp() * (wanted - (student / temperature).log_softmax(-1))).sum(-1).mean() *
           (temperature * temperature);
}

} // namespace

Optimiser::Optimiser(const Optimisation &how, at::Device device) : m_how(how)
{
    at::Generator generator = at::globalContext().defaultGenerator(device);
    generator.set_current_seed(static_cast<std::uint64_t>(how.seed));
}

Optimiser::~Optimiser() = default;

void Optimiser::add(const at::Tensor &parameter)
{
    parameter.set_requires_grad(true);
    // Small steps vanish in 16 bits, so the optimiser gets a float32 copy.
    m_trained.push_back(
        {parameter, parameter.element_size() < 4 ? parameter.detach().to(at::kFloat) : parameter});
}

double Optimiser::backpropagate(const std::vector<at::Tensor> &outputs, const NamedArrays &targets,
                                double share) const
{
    const at::AutoGradMode withGradients(true);
    at::Tensor loss;
    for (std::size_t i = 0; i < targets.size(); ++i) {
        const NamedArray &target = targets[i];
        if (!outputs[i].defined() || outputs[i].sizes() != target.shape)
            throw Error("its outputs in training are not those that it gives in evaluation");
        const at::Tensor part =
            lossOf(outputs[i], wrapped(target.dtype, target.shape, target.bytes.data()), m_how.objective) /
            (static_cast<double>(targets.size()) / share);
        loss = loss.defined() ? loss + part : part;
    }
    if (!loss.requires_grad())
        throw Error("its outputs depend on no parameter that trains");
    loss.backward();
    return loss.item<double>();
}

void Optimiser::step()
{
    std::vector<at::Tensor> masters;
    for (Trained &trained : m_trained) {
        const at::Tensor gradient = std::exchange(trained.parameter.mutable_grad(), {});
        trained.isReached = trained.isReached || gradient.defined();
        trained.master.mutable_grad() =
            gradient.defined() ? gradient.to_dense().to(trained.master.scalar_type()) : gradient;
        masters.push_back(trained.master);
    }
    if (!m_adamW) {
        m_adamW = std::make_unique<torch::optim::AdamW>(
            masters, torch::optim::AdamWOptions(m_how.learningRate).weight_decay(m_how.weightDecay));
    }
    m_adamW->step();
    m_adamW->zero_grad();
    for (const Trained &trained : m_trained) {
        if (!trained.master.is_same(trained.parameter))
            trained.parameter.copy_(trained.master);
    }
}

bool Optimiser::isUnreached(const at::Tensor &parameter) const
{
    return std::ranges::any_of(m_trained, [&](const Trained &trained) {
        return !trained.isReached && trained.parameter.is_same(parameter);
    });
}

} // namespace tensorgraft::compute
