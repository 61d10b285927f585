#pragma once

#include "core/jobs/options.h"
#include "core/run/export/open_model.h"

namespace tensorgraft::jobs {

/// From --python, --trust-remote-code, --prompt and --seed. The caller adds the inputs.
ModelOptions modelOptionsFrom(const Options &options);

} // namespace tensorgraft::jobs
