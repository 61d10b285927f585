#pragma once

#include "core/prove/trace/layers.h"

#include <set>

namespace tensorgraft::proving {

/// The numbers that the code around a layer works with, and that no weight's shape shows.
struct Hints {
    /// Of the activations' axes: heads, their size, channels.
    std::set<std::int64_t> sizes;
    /// The sizes of the parts that a value is cut into, or joined from.
    std::set<Shape> cuts;
    /// Where both models join the same values: the teacher's sizes, and which of its parts the student has in
    /// each place.
    std::set<std::pair<Shape, Shape>> joins;
    /// What values are multiplied by.
    std::set<double> factors;
    /// Whether it looks like a rotary embedding.
    bool rotates = false;
    /// Whether every other channel is taken.
    bool alternates = false;

    void addShapesOf(const Hints &other);
};

Hints hintsAround(const Layer &layer, const Dataflow &flow, const Layers &layers,
                  Dataflow::Direction direction);

} // namespace tensorgraft::proving
