#pragma once

#include "core/merge/merge_settings.h"

#include <mutex>

namespace tensorgraft::merging {

/// The lists that curves run along: how many layers each has, by the start of its keys in the output.
using LayerCounts = std::vector<std::pair<std::string, std::int64_t>>;

/// What `merge` would write for a form's settings.
struct PlainMerge {
    Recipe recipe;
    Diagnostics found;
    LayerCounts lists;
};

/// Writes merges, and keeps of the last what the next can use: another method finds the models indexed, and
/// another number finds their weights paired and their tokenizers read. Thread-safe.
class MergeWriter {
public:
    /// Of the request's sources. Its recipe gives only the roots, the seed and the dtype. Throws Error.
    std::shared_ptr<const PlainMerge> write(const MergeSettings &settings, const PlanRequest &request);
    /// Lets go of the models.
    void forget();

private:
    struct Memory;

    std::mutex m_mutex;
    std::shared_ptr<Memory> m_memory;
};

} // namespace tensorgraft::merging
