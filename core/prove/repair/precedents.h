#pragma once

#include "core/prove/repair/window.h"

namespace tensorgraft::proving {

/// What worked for like layers before, carried on to the teacher's layers that come next.
class Precedents {
public:
    explicit Precedents(const Alignment &alignment);

    /// The chosen layers that stand in the same place of their blocks, the likeliest first.
    std::vector<const Layer *> layersLike(const Layer &layer) const;
    /// The ways of `earlier`, for `layer` and from the offers.
    Candidates carriedOver(const Layer &earlier, const Layer &layer, const Offers &offers) const;

private:
    const Alignment &m_alignment;
    /// The teacher's keys in the order of their first use, with their skeletons.
    std::vector<std::pair<std::string, std::string>> m_keys;
    std::unordered_map<std::string, std::ptrdiff_t> m_positions;
    /// For each of the student's layers: its key without numbers, and the ops around it.
    std::unordered_map<const Layer *, std::pair<std::string, std::string>> m_places;
};

} // namespace tensorgraft::proving
