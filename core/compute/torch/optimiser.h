#pragma once

#include "core/compute/script.h"

#include <ATen/core/Tensor.h>

namespace torch::optim {
class AdamW;
} // namespace torch::optim

namespace tensorgraft::compute {

/// The loss and the steps of training, for either kind of model.
class Optimiser {
public:
    /// Also seeds the device's random numbers.
    Optimiser(const Optimisation &how, at::Device device);
    ~Optimiser();

    /// Before the first step.
    void add(const at::Tensor &parameter);
    /// Adds the gradients of the mean loss over the outputs, times `share`, and returns that product.
    double backpropagate(const std::vector<at::Tensor> &outputs, const NamedArrays &targets,
                         double share = 1) const;
    /// Call it without gradients.
    void step();
    bool isUnreached(const at::Tensor &parameter) const;

private:
    struct Trained {
        at::Tensor parameter;
        at::Tensor master;
        bool isReached = false;
    };

    Optimisation m_how;
    std::vector<Trained> m_trained;
    std::unique_ptr<torch::optim::AdamW> m_adamW;
};

} // namespace tensorgraft::compute
