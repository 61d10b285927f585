#pragma once

#include "core/jobs/plan.h"

namespace tensorgraft::jobs {

/// A model's config, or its metadata, as it is and as a plan would write it. Both are maps.
struct SettingsSheet {
    /// The config's path in the model's folder; empty for the metadata.
    std::string file;
    /// What the names of its fields start with in `output.config`: "unet/", or empty.
    std::string prefix;
    Value before;
    Value after;
};

struct SettingsSheets : Result {
    /// The configs of the target's folder, or else the source's, and last the metadata.
    std::vector<SettingsSheet> sheets;
};

/// Reads the configs, and the tensors whose values decide one of their fields.
SettingsSheets settingsOf(const PlanResult &planned, const Context &context = {});

} // namespace tensorgraft::jobs
