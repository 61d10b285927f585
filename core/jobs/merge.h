#pragma once

#include "core/jobs/convert.h"
#include "core/merge/merge_config.h"

namespace tensorgraft::merging {
class MergeWriter;
}

namespace tensorgraft::jobs {

struct MergeRequest {
    merging::MergeConfig config;
    /// One for each of the config's models, in one layout.
    std::vector<PlanSource> sources;
    /// Empty for detection.
    std::string root;
    std::int64_t seed = 0;
    std::vector<std::string> allow;
};

/// Opens the models. From MODEL, which is one mergekit file or else models with --method, --base, --weights,
/// --density, --t and --set; and from --tokenizer, --map, --dtype, --root, --variant, --seed and --allow.
MergeRequest openMergeRequest(const Options &options, const Context &context = {});

/// Writes the merge as an ordinary recipe, and plans that. Reads no tensor data.
PlanResult run(const MergeRequest &request, const Context &context = {});

/// As run() of the request alone, for one who plans again and again: the writer checks a recorded merge with
/// what it remembers of the models.
PlanResult run(PlanRequest request, merging::MergeWriter &writer, const Context &context);

/// As convertRequestFrom(), and knowing the config and the recipes that the merge has read.
ConvertRequest mergeConversionFrom(const Options &options, PlanResultPtr planned);

} // namespace tensorgraft::jobs
