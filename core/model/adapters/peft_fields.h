#pragma once

#include "core/base/value.h"

namespace tensorgraft {

struct ConfiguredModule {
    std::string name;
    std::int64_t rank = 0;
    double alpha = 0;
};

/// The fields of an `adapter_config.json` that give exactly these modules their ranks and alphas. `others`
/// are further modules that the model is known to have.
Value peftFieldsFor(const std::vector<ConfiguredModule> &modules,
                    const std::vector<std::string> &others = {});

/// The first of those that are the most frequent. There is at least one.
double commonest(const std::vector<double> &numbers);

} // namespace tensorgraft
