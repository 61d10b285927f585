#pragma once

#include "core/model/adapters/diffusers_names.h"
#include "core/model/adapters/placement.h"

namespace tensorgraft {

/// Where a module of an adapter, or a share of one, belongs in the models of diffusers and transformers.
struct Destination {
    FusedShare share;
    /// The whole that the share is of.
    const AdaptedModule *module = nullptr;
    /// As a pipeline calls it: `unet`, `text_encoder_2`. Empty where nothing tells.
    std::string network;
    /// With dots. Empty where it is not known.
    std::string name;
    /// What keeps the name from being known, with the mend; or empty.
    std::string obstacle;
};

/// The model that an adapter is for.
struct AdapterBase {
    BaseWeights weights;
    ModelFolder folder;
};

/// The network whose modules start as this name does, or empty.
std::string networkStarting(const std::string &name);

/// In the order of the modules. Without a `base`, the names alone must tell.
std::vector<Destination> destinationsOf(const Adapter &adapter, const AdapterBase *base);

} // namespace tensorgraft
