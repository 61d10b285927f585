#pragma once

#include "core/plan/plan.h"

#include <map>

// Checkpoints in the caller's memory, as the inputs of any job.
namespace tensorgraft::jobs {

/// The elements are row-major, and stay the caller's. `locate` is called once, on the first read and on any
/// thread. Without it this is a shape without values.
TensorPtr borrowedTensor(DType dtype, Shape shape, std::function<const std::byte *()> locate);

/// Recognises the weights that are stored in parts, as opening a file does. `name` stands for its path.
PlanSource hold(const std::string &name, NodePtr tree, Metadata metadata = {});

/// While it lives, open() on this thread gives these for their names.
class HeldScope {
public:
    explicit HeldScope(std::map<std::string, PlanSource> held);
    HeldScope(const HeldScope &) = delete;
    HeldScope &operator=(const HeldScope &) = delete;
    ~HeldScope();

    /// Null for any other path.
    static const PlanSource *find(const std::string &path);

private:
    std::map<std::string, PlanSource> m_held;
    const HeldScope *m_outer;
};

} // namespace tensorgraft::jobs
