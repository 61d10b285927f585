#pragma once

#include "core/jobs/inputs.h"
#include "core/jobs/result.h"
#include "core/model/parts/composite.h"
#include "core/stats/statistics.h"

namespace tensorgraft::jobs {

struct InspectRequest {
    std::string path;
    /// Empty for detection.
    std::string root;
    bool statistics = false;
    std::vector<std::string> allow;
    std::string variant;
};

/// From FILE, --root, --stats, --allow and --variant.
InspectRequest inspectRequestFrom(const Options &options);

struct InspectResult : Result {
    Rooted rooted;
    /// One for each item of the checkpoint; none at all unless they were asked for.
    std::vector<std::optional<Statistics>> statistics;

    /// The weights that are stored in parts.
    const Composites &composites() const;
    Value json() const;
};

/// What is wrong with the headers only warns, since the listing shows them as they are. Values that fail
/// their checksum are a problem. Progress counts bytes.
InspectResult run(const InspectRequest &request, const Context &context = {});

/// As the JSON has them.
Value::Map fieldsOf(const Statistics &statistics);

} // namespace tensorgraft::jobs
