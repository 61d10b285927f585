#pragma once

#include "core/base/value.h"
#include "core/compute/compute.h"
#include "core/jobs/result.h"

namespace tensorgraft::jobs {

struct DoctorRequest {
    std::string device = "auto";
};

struct DoctorResult : Result {
    compute::Status computing;
    /// Versions by name; null for one that does not load.
    Value::Map libraries;
    std::string torchFolder;
    /// The command that adds a GPU to a package; empty elsewhere.
    std::string gpuSetup;
    std::size_t workers = 0;
    std::vector<std::string> formats;
    /// Empty in a build for servers, which is no problem.
    std::string window;

    Value json() const;
};

/// Loads LibTorch.
DoctorResult run(const DoctorRequest &request);

} // namespace tensorgraft::jobs
