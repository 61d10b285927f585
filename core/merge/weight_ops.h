#pragma once

#include "core/merge/merge_config.h"
#include "core/merge/merged_weight.h"

#include <deque>

namespace tensorgraft::merging {

using Ops = std::vector<OpStep>;

struct MadeWeight {
    const MergedWeight *weight = nullptr;
    const Ops *ops = nullptr;
    /// Its further keys, where the models tie them.
    std::vector<std::string_view> tiedKeys;
};

/// The ops that make each weight, by the config's parameters. Weights that are treated alike share theirs.
class WeightOps {
public:
    /// Warns of parameters without an effect. Throws Error for one that is required and has no value.
    WeightOps(const std::vector<MergedWeight> &weights, const MergeConfig &config, Diagnostics &diagnostics);
    WeightOps(const WeightOps &) = delete;
    WeightOps &operator=(const WeightOps &) = delete;

    const std::vector<MadeWeight> &weights() const { return m_weights; }

private:
    std::deque<Ops> m_ops;
    std::vector<MadeWeight> m_weights;
};

} // namespace tensorgraft::merging
