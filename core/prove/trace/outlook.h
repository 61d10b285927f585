#pragma once

#include "core/prove/trace/layers.h"

namespace tensorgraft::proving {

/// What the code goes on to do with a value, as far as the next layers. Two libraries write it differently,
/// but the values of attention still look less like its keys than the other model's keys do.
class Outlook {
public:
    Outlook(ValueId value, const Dataflow &flow, const Layers &layers);

    /// From 0 for the same ops to 1 for none in common.
    double distanceTo(const Outlook &other) const;

private:
    /// The nearer, the heavier.
    std::map<std::string, double> m_marks;
};

/// For each value, the most products that lie between it and an output.
std::vector<int> heightsOf(const Dataflow &flow, const Layers &layers);

} // namespace tensorgraft::proving
