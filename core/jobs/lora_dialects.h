#pragma once

#include "core/jobs/lora_convert.h"
#include "core/model/adapters/destinations.h"

namespace tensorgraft::jobs {

/// Writes those modules in the request's dialect, which can hold each, and drops the rest of the adapter.
Recipe dialectRecipe(const std::vector<Destination> &destinations, const LoraConvertRequest &request);

/// Without the outer module that only some versions and classes of a text encoder have.
std::string withoutOptionalModule(const std::string &name);

} // namespace tensorgraft::jobs
