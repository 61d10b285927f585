#include "core/prove/repair/parts.h"

#include "core/prove/repair/reorderings.h"

#include <algorithm>

namespace tensorgraft::proving {
namespace {

void addParts(Patterns &all, Pattern part, std::size_t axis, const Layer &layer, const Hints &own,
              const Side &teacher)
{
    constexpr std::int64_t mostParts = 12;
    const Unit &source = *part.mains[0];
    const std::int64_t total = source.shape[axis];
    const std::int64_t needed = countNeeded(source, layer.main());
    if (needed == 0 || needed >= source.count() || needed % (source.count() / total) != 0)
        return;
    const std::int64_t size = needed / (source.count() / total);
    part.axis = axis;
    part.size = size;
    if (finished({part.mains, {}, withSize(source.shape, axis, size)}, layer.main()).empty())
        return;
    Hints hints = hintsAround(*part.layers[0], teacher.flow, teacher.layers, Dataflow::Direction::Downstream);
    hints.addShapesOf(own);
    // The first of three axes, where the op does not say otherwise, counts experts.
    const bool isUsual = part.layers[0]->outputAxis ? part.layers[0]->outputAxis == axis
                                                    : axis > 0 || source.shape.size() != 3 || size == 1;
    const double base = part.cost + (isUsual ? 0.1 : 0.7);

    std::map<std::int64_t, double> starts;
    for (const Shape &cut : hints.cuts) {
        for (auto at = cut.begin(); at != cut.end() && std::reduce(cut.begin(), cut.end()) == total; ++at) {
            if (*at == size)
                starts.try_emplace(std::reduce(cut.begin(), at), 0);
        }
    }
    const double unusual = total % size == 0 ? 0.1 : 0.3;
    for (std::int64_t k = 0; k < std::min(mostParts, total / size); ++k) {
        starts.try_emplace(k * size, unusual);
        starts.try_emplace(total - (k + 1) * size, unusual);
    }
    starts.try_emplace((total - size) / 2, 1);
    for (const auto &[start, cost] : starts) {
        part.cost = base + cost + 0.05 * static_cast<double>(start) / static_cast<double>(total);
        part.along = [size, at = start](std::size_t dim) { return Steps{slicing(dim, at, size)}; };
        all.push_back(part);
    }

    // Unequal parts that the teacher's code cuts from each head.
    for (const Shape &cut : hints.cuts) {
        const std::int64_t sum = std::reduce(cut.begin(), cut.end());
        for (auto at = cut.begin();
             at != cut.end() && sum < total && total % sum == 0 && !regrouping(cut, 1, 0, true); ++at) {
            part.cost = base + 0.2;
            part.along = [groups = total / sum, start = std::reduce(cut.begin(), at),
                          each = *at](std::size_t dim) {
                return withinGroups(groups, dim, slicing(dim + 1, start, each));
            };
            if (*at * (total / sum) == size)
                all.push_back(part);
        }
    }

    // Equal parts, or the queries beside fewer keys and values.
    std::set<Shape> layouts = {{size, (total - size) / 2, (total - size) / 2},
                               {total - 2 * size, size, size}};
    if (total % size == 0 && total / size <= mostParts)
        layouts.insert(Shape(total / size, size));
    for (const Shape &sizes : layouts) {
        if (std::ranges::min(sizes) <= 0 || std::reduce(sizes.begin(), sizes.end()) != total)
            continue;
        for (const auto &[cost, groups] : groupCountsFor(sizes, hints)) {
            for (auto at = sizes.begin(); at != sizes.end(); ++at) {
                part.cost = base + cost + 0.01 * static_cast<double>(at - sizes.begin());
                part.along = [=, count = groups, start = std::reduce(sizes.begin(), at)](std::size_t dim) {
                    return Steps{*regrouping(sizes, count, dim, true), slicing(dim, start, size)};
                };
                if (*at == size)
                    all.push_back(part);
            }
        }
    }
}

/// Heads that the teacher shares, once for each of the student's.
void addRepeated(Patterns &all, Pattern repeated, std::size_t axis, const Layer &layer, const Hints &own)
{
    constexpr std::int64_t mostCopies = 64;
    const Unit &source = *repeated.mains[0];
    const std::int64_t needed = countNeeded(source, layer.main());
    const std::int64_t times = needed / source.count();
    if (!layer.mixes || source.shape.size() != 2 || repeated.layers[0]->outputAxis.value_or(axis) != axis ||
        needed % source.count() != 0 || times < 2 || times > mostCopies)
        return;
    const std::int64_t rows = source.shape[axis];
    repeated.axis = axis;
    repeated.size = rows * times;
    repeated.cost += 0.7;
    for (const std::int64_t headSize : own.sizes) {
        repeated.along = [=](std::size_t dim) {
            Steps ops = {step("repeat", {{"dim", dim}, {"times", times}})};
            if (headSize < rows)
                ops.push_back(matching::regroupingStep(dim, false, {{"n", times}, {"d", headSize}}));
            return ops;
        };
        if (rows % headSize == 0 && own.sizes.contains(rows * times / headSize))
            all.push_back(repeated);
    }
}

/// A table with more rows: a few unused ones in front, or new ones at the end.
void addPadded(Patterns &all, Pattern padded, std::size_t axis, const Layer &layer)
{
    constexpr std::int64_t mostUnused = 2;
    const Shape &shape = padded.mains[0]->shape;
    const Shape &wanted = layer.main().shape;
    if (isVector(layer.main()) || shape.size() != wanted.size() || wanted[axis] <= shape[axis] ||
        withSize(shape, axis, wanted[axis]) != wanted)
        return;
    const std::int64_t more = wanted[axis] - shape[axis];
    padded.axis = axis;
    padded.size = wanted[axis];
    padded.cost += 1.5;
    padded.along = [more](std::size_t dim) { return Steps{step("pad", {{"dim", dim}, {"before", more}})}; };
    if (more <= mostUnused)
        all.push_back(padded);
    padded.cost += 1;
    padded.isResized = true;
    padded.along = [more](std::size_t dim) {
        return Steps{step("pad", {{"dim", dim}, {"after", more}, {"with", "mean"}})};
    };
    all.push_back(padded);
}

} // namespace

Patterns partsOf(const Pattern &whole, std::size_t axis, const Layer &layer, const Hints &hints,
                 const Side &teacher)
{
    Patterns all;
    addParts(all, whole, axis, layer, hints, teacher);
    return all;
}

Patterns enlargementsOf(const Pattern &whole, std::size_t axis, const Layer &layer, const Hints &hints)
{
    Patterns all;
    addPadded(all, whole, axis, layer);
    addRepeated(all, whole, axis, layer, hints);
    return all;
}

} // namespace tensorgraft::proving
