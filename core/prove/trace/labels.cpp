#include "core/prove/trace/labels.h"

#include "core/prove/trace/terms.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

namespace tensorgraft::proving {
namespace {

bool addsNothing(const Shape &added)
{
    return std::ranges::count(added, 0) == std::ssize(added);
}

} // namespace

Labels::Labels(const Shape &shape, std::size_t axis)
{
    for (const std::int64_t size : shape)
        m_added.emplace_back(size);
    std::iota(m_added[axis].begin(), m_added[axis].end(), 0);
}

Shape Labels::shape() const
{
    Shape sizes;
    for (const Shape &added : m_added)
        sizes.push_back(std::ssize(added));
    return sizes;
}

Labels Labels::reshaped(const Shape &wanted) const
{
    Labels next;
    next.m_first = m_first;
    const Strides strides = rowMajorStrides(wanted);
    for (std::size_t axis = 0; axis < wanted.size(); ++axis) {
        Shape &added = next.m_added.emplace_back(wanted[axis]);
        for (std::int64_t position = 0; position < wanted[axis]; ++position) {
            std::int64_t rest = position * strides[axis];
            for (auto own = m_added.rbegin(); own != m_added.rend(); rest /= std::ssize(*own++))
                added[position] += (*own)[rest % std::ssize(*own)];
        }
    }
    return next;
}

std::optional<Labels> Labels::cut(ValueId result, const Dataflow &flow) const
{
    const std::optional<Cut> range = steppedCutOf(flow, result);
    if (!range)
        return std::nullopt;
    Labels next = *this;
    const Shape &whole = m_added[range->axis];
    Shape &added = next.m_added[range->axis] = {};
    for (std::int64_t position = 0; position < range->size; ++position)
        added.push_back(whole[range->start + position * range->step] - whole[range->start]);
    next.m_first += whole[range->start];
    if (flow.shapeOf(result).size() < m_added.size())
        next.m_added.erase(next.m_added.begin() + static_cast<std::ptrdiff_t>(range->axis));
    return next.shape() == flow.shapeOf(result) ? std::optional(next) : std::nullopt;
}

std::optional<Labels> Labels::after(ValueId result, const Dataflow &flow) const
{
    const NodeId id = flow.maker[result];
    const Shape &wanted = flow.shapeOf(result);
    if (!isTraceable(wanted))
        return std::nullopt;
    if (flow.cuts[id])
        return flow.shapeOf(flow.data[id][0]) == shape() ? cut(result, flow) : std::nullopt;
    Labels next = *this;
    if (keepsElements(flow.node(id))) {
        const std::optional<Shape> order = axisOrderOf(flow.node(id), m_added.size());
        if (!order || elementCount(wanted) != elementCount(shape()))
            return std::nullopt;
        std::ranges::transform(*order, next.m_added.begin(),
                               [&](std::int64_t axis) { return m_added[axis]; });
        return next.shape() == wanted ? next : next.reshaped(wanted);
    }
    if (wanted.size() < m_added.size())
        return std::nullopt;
    next.m_added.insert(next.m_added.begin(), wanted.size() - m_added.size(), Shape{0});
    for (std::size_t axis = 0; axis < wanted.size(); ++axis) {
        if (std::ssize(next.m_added[axis]) != wanted[axis] && !addsNothing(next.m_added[axis]))
            return std::nullopt;
        next.m_added[axis].resize(wanted[axis]);
    }
    return next;
}

Shape Labels::channels() const
{
    Shape all = {m_first};
    for (const Shape &added : m_added) {
        if (addsNothing(added))
            continue;
        std::unordered_set<std::int64_t> seen;
        Shape finer;
        for (const std::int64_t outer : all) {
            for (const std::int64_t inner : added) {
                if (seen.insert(outer + inner).second)
                    finer.push_back(outer + inner);
            }
        }
        all = std::move(finer);
    }
    return all;
}

bool isTraceable(const Shape &shape)
{
    constexpr std::int64_t longest = 1 << 20;
    return std::ranges::all_of(shape, [](std::int64_t size) { return size > 0 && size <= longest; });
}

} // namespace tensorgraft::proving
