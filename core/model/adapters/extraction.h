#pragma once

#include "core/model/adapters/tuning.h"

namespace tensorgraft {

/// The PEFT adapter that takes a base to a tuned model. Keys are as each model stores them.
struct Extraction {
    struct Layer {
        std::string module;
        std::string baseKey;
        std::string tunedKey;
        bool isTransposed = false;
    };
    /// A tensor of the tuned model that the adapter holds as it is.
    struct Whole {
        std::string tunedKey;
        /// After the adapter's prefix.
        std::vector<std::string> names;
    };

    std::vector<Layer> layers;
    std::vector<Whole> whole;
    /// Its `adapter_config.json`. Null when there are no layers.
    Value config;
    /// Problems: what the adapter cannot hold. Notes: what loading it takes.
    Diagnostics diagnostics;
};

/// Reads both models as far as it takes to see which tensors differ.
Extraction planExtraction(const LoadedNetwork &base, const LoadedNetwork &tuned, std::int64_t rank,
                          const Context &context);

} // namespace tensorgraft
