#pragma once

#include "core/model/adapters/adapter.h"

// The values that an adapter gives. They are lazy; each function throws Error, with the mend, where the
// tensors do not fit or the module has an obstacle.
namespace tensorgraft {

/// A module on one parameter.
struct ModuleChange {
    AdaptedModule module;
    AdaptedModule::Target target;
    /// Whether the parameter is [in, out], or for experts [expert, in, out].
    bool isTransposed = false;

    std::int64_t experts() const;
    /// The axis of the parameter that has DoRA's magnitudes.
    std::size_t magnitudeAxis() const { return module.hasMagnitudePerInput != isTransposed ? 1 : 0; }
    /// What decides the meaning of its parts, for Composite::settings.
    Value settings() const;
    /// The same with other tensors, taken from `parts` at `next`, which moves on.
    ModuleChange withParts(const Tensors &parts, std::size_t &next) const;
};

/// As far as the module alone tells.
ModuleChange changeOf(const AdaptedModule &module);

/// A, with the middle factor of a convolution taken in.
TensorPtr wholeDown(const AdaptedModule &module);
/// One float64.
TensorPtr scaleOf(const ModuleChange &change);

/// What is added to the parameter, unrounded. DoRA's magnitudes come after that.
TensorPtr addend(const ModuleChange &change);

/// The parameter with all the changes, in its own dtype.
TensorPtr changed(const TensorPtr &base, const std::vector<ModuleChange> &changes);

} // namespace tensorgraft
