#pragma once

#include "core/model/adapters/adapter.h"

// Between kohya's names and those of diffusers. The words are in resources/adapters.json.
namespace tensorgraft {

/// With an underscore for each dot, and one at both ends.
std::string flattened(std::string name);
/// With the first occurrence of each of the `names` replaced, in their order.
std::string renamed(std::string flat, const Value &names);

/// What diffusers calls a module, as far as the name alone tells; else empty.
std::string nameInDiffusers(const AdaptedModule &module);

/// A part of a module that is several layers in diffusers.
struct FusedShare {
    /// With its own name, and its rows of B and of the magnitudes.
    AdaptedModule module;
    std::int64_t firstRow = 0;
};

/// Empty for any other module.
std::vector<FusedShare> sharesOf(const AdaptedModule &module);

} // namespace tensorgraft
