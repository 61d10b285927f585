#pragma once

#include "core/jobs/result.h"
#include "core/tensor/tensor.h"

namespace tensorgraft::jobs {

/// Reads tensors into the caller's memory.
struct ReadRequest {
    struct Part {
        /// For messages.
        std::string key;
        TensorPtr tensor;
        /// Has room for the elements, and is aligned for them.
        std::byte *out = nullptr;
    };
    std::vector<Part> parts;
};

/// After a problem, the memory holds nothing of use. Progress counts bytes.
Result run(const ReadRequest &request, const Context &context = {});

} // namespace tensorgraft::jobs
