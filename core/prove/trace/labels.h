#pragma once

#include "core/prove/trace/dataflow.h"

namespace tensorgraft::proving {

/// Which of a layer's channels each element of a later value stems from.
class Labels {
public:
    /// The channels lie along that axis.
    Labels(const Shape &shape, std::size_t axis);

    /// For a result of a node that takes the value. None where the channels are lost, or the sizes are not
    /// known. A node that neither moves nor cuts must treat each channel by itself.
    std::optional<Labels> after(ValueId result, const Dataflow &flow) const;
    /// Each once, in the order of the elements.
    Shape channels() const;

private:
    Labels() = default;
    Shape shape() const;
    Labels reshaped(const Shape &wanted) const;
    std::optional<Labels> cut(ValueId result, const Dataflow &flow) const;

    /// An element's channel is the sum of this and what its position along each axis adds.
    std::int64_t m_first = 0;
    std::vector<Shape> m_added;
};

/// Whether its sizes are known, and not so large that labels would cost much.
bool isTraceable(const Shape &shape);

} // namespace tensorgraft::proving
