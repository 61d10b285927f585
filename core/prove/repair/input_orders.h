#pragma once

#include "core/prove/repair/alignment.h"

namespace tensorgraft::proving {

/// Where two layers take the same values in another order, the values themselves show that order.
class InputOrders {
public:
    explicit InputOrders(Alignment &alignment) : m_alignment(alignment) {}

    /// `ways` make the student's layer from the teacher's `source`. The first call runs the teacher again.
    Candidates applied(const Layer &layer, const Ways &ways, const Layer &source);

    /// Two statistics for each position along an axis.
    using Profile = std::vector<std::pair<double, double>>;

private:
    Alignment &m_alignment;
    /// For each value that a layer of the teacher takes, those of its axes.
    std::optional<std::unordered_map<ValueId, std::vector<Profile>>> m_profiles;
};

} // namespace tensorgraft::proving
