#include "core/prove/repair/input_orders.h"

#include "core/prove/repair/layouts.h"
#include "core/prove/repair/rows.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace tensorgraft::proving {
namespace {

using Profile = InputOrders::Profile;

constexpr double tolerance = 1e-3;

/// As the layer takes it, after all rearranging; -1 for none.
ValueId operandOf(const Layer &layer, const Dataflow &flow)
{
    const std::vector<ValueId> &data = flow.data[layer.nodes[0]];
    const auto found =
        std::ranges::find_if(data, [&](ValueId value) -> bool { return flow.isActive[value]; });
    return found == data.end() ? -1 : *found;
}

std::vector<Profile> profilesOf(const Shape &shape, std::span<const float> elements)
{
    std::vector<Profile> all;
    for (std::size_t axis = 0; axis < shape.size() && !elements.empty(); ++axis) {
        Profile &profile = all.emplace_back(shape[axis]);
        const auto inner = static_cast<std::size_t>(elementCount(shape, axis + 1, shape.size()));
        for (std::size_t at = 0; at < elements.size(); ++at) {
            auto &[sum, size] = profile[at / inner % profile.size()];
            sum += elements[at];
            size += std::abs(elements[at]);
        }
    }
    return all;
}

bool areNear(const Profile::value_type &a, const Profile::value_type &b)
{
    return std::abs(a.first - b.first) + std::abs(a.second - b.second) <= tolerance * a.second;
}

/// Sees the axis as three, and looks for an order of those that fits.
Shape transpositionBetween(const Profile &own, const Profile &theirs)
{
    const std::int64_t size = std::ssize(own);
    for (std::int64_t outer = 1; outer < size; ++outer) {
        for (std::int64_t middle = 2; size % outer == 0 && middle < size / outer; ++middle) {
            const Shape sizes = {outer, middle, size / outer / middle};
            const Strides strides = rowMajorStrides(sizes);
            for (const auto &[turns, axes] : ordersOf(elementCount(sizes) == size ? sizes.size() : 0)) {
                Shape order;
                for (std::int64_t at = 0; turns > 0 && at == std::ssize(order) && at < size; ++at) {
                    const std::int64_t index = at / sizes[axes[2]] / sizes[axes[1]] * strides[axes[0]] +
                                               at / sizes[axes[2]] % sizes[axes[1]] * strides[axes[1]] +
                                               at % sizes[axes[2]] * strides[axes[2]];
                    if (areNear(own[at], theirs[index]))
                        order.push_back(index);
                }
                if (std::ssize(order) == size && !std::ranges::is_sorted(order))
                    return order;
            }
        }
    }
    return {};
}

/// For each of its own positions, the teacher's. Empty unless each has one, and some have moved.
Shape orderBetween(const Profile &own, const Profile &theirs)
{
    if (own.size() != theirs.size() || std::ranges::equal(own, theirs, areNear))
        return {};
    // Channels of zeros could stand anywhere, so only the simplest pattern may place them.
    if (std::ranges::count(own, Profile::value_type()) > 1)
        return transpositionBetween(own, theirs);
    std::multimap<double, std::int64_t> left;
    for (std::size_t at = 0; at < theirs.size(); ++at) {
        if (std::isfinite(theirs[at].second))
            left.emplace(theirs[at].second, at);
    }
    Shape order;
    for (const auto &[sum, size] : own) {
        const auto apart = [&, mine = std::pair(sum, size)](const auto &entry) {
            return std::abs(theirs[entry.second].first - mine.first) + std::abs(entry.first - mine.second);
        };
        const auto last = left.upper_bound(size * (1 + tolerance));
        const auto nearest =
            std::ranges::min_element(left.lower_bound(size * (1 - tolerance)), last, {}, apart);
        if (nearest == last || !(apart(*nearest) <= tolerance * size))
            return {};
        order.push_back(left.extract(nearest).mapped());
    }
    return std::ranges::is_sorted(order) ? Shape() : order;
}

/// Only an order with a pattern is one that code makes.
std::optional<Way> inOrder(const Term &term, std::size_t axis, const Shape &order)
{
    const Term source = withAxisFirst(term, axis);
    std::vector<Row> rows;
    for (const std::int64_t index : order)
        rows.push_back({&source, index});
    const std::optional<Term> moved = gathered(rows);
    if (!moved)
        return std::nullopt;
    const Term stored = storedLike(*moved, withAxisFirst({{}, {}, term.shape}, axis), term.shape);
    return Way{.from = stored.from, .ops = stored.ops};
}

} // namespace

Candidates InputOrders::applied(const Layer &layer, const Ways &ways, const Layer &source)
{
    const WayMaker &maker = m_alignment.maker();
    const Side &teacher = m_alignment.teacher();
    const ValueId operand = operandOf(layer, m_alignment.student().flow);
    if (layer.main().members() > 1 || !m_alignment.arePartners(layer.input, source.input))
        return {};
    if (!m_profiles) {
        auto &profiles = m_profiles.emplace();
        for (const Layer &other : teacher.layers.singles)
            profiles[operandOf(other, teacher.flow)];
        maker.models.runTeacher(0, maker.varied,
                                {[&](ValueId value) { return profiles.contains(value); },
                                 [&](ValueId value, const Shape &shape, std::span<const float> elements) {
                                     profiles[value] = profilesOf(shape, elements);
                                 }});
    }
    const Output input = m_alignment.elementsOf(operand);
    std::set<Shape> orders;
    for (const Profile &own : profilesOf(input.shape, input.elements)) {
        for (const Profile &theirs : (*m_profiles)[operandOf(source, teacher.flow)])
            orders.insert(orderBetween(own, theirs));
    }
    const bool isPerChannel = !layer.mixes || isDepthwise(layer);
    Candidates all;
    for (const Shape &order : orders) {
        for (std::size_t axis = 0; axis < layer.main().shape.size(); ++axis) {
            if (layer.main().shape[axis] != std::ssize(order) || (!isPerChannel && layer.outputAxis == axis))
                continue;
            Ways changed = ways;
            for (const Unit &unit : std::span(layer.units).first(isPerChannel ? layer.units.size() : 1)) {
                Way &way = changed.at(unit.keys[0]);
                const std::size_t own =
                    &unit == &layer.main()
                        ? axis
                        : std::ranges::find(unit.shape, std::ssize(order)) - unit.shape.begin();
                if (way.kind == Way::Kind::Link && way.members == 1 && way.part < 0 &&
                    own < unit.shape.size())
                    way = inOrder(maker.termOf(way, unit.shape), own, order).value_or(way);
            }
            all.push_back({0, std::move(changed)});
        }
    }
    return all;
}

} // namespace tensorgraft::proving
