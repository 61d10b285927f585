#pragma once

#include "core/base/value.h"
#include "core/run/program/program.h"

#include <chrono>

namespace tensorgraft {

/// A place where the student stops computing what the teacher does.
struct Divergence {
    enum class Cause {
        /// Other values in the suspects, from the teacher, make the models agree there.
        Weights,
        /// The ops or their arguments differ.
        Code,
        Unknown,
    };
    /// Empty where it is not known.
    struct Place {
        std::string module;
        std::string op;
    };

    Cause cause = Cause::Unknown;
    Place teacher;
    Place student;
    /// Keys as the student's files have them, the likeliest first.
    std::vector<std::string> suspects;
    /// For people, as a clause.
    std::string evidence;
    /// How often it occurs, as a difference of code does in each block.
    std::int64_t count = 1;
    /// For each suspect, how the recipe makes it; empty without a recipe.
    std::vector<std::string> rules;

    std::string describe() const;
    Value json() const;
};

using Divergences = std::vector<Divergence>;

struct DivergenceRequest {
    const Program &teacher;
    /// With the weights that it ran with.
    const Program &student;
    /// One for each input of each graph.
    KeyedTensors teachersInputs;
    KeyedTensors studentsInputs;
    int gpu = -1;
    std::chrono::duration<double> timeLimit;
};

/// For two models that disagree. It mends each fault in memory to go on past it, and returns them in the
/// student's order.
Divergences findDivergences(const DivergenceRequest &request, const Context &context);

namespace proving {

class Alignment;
struct SearchResult;

/// The differences of code, and then the place where a search stopped short.
Divergences divergencesOf(const SearchResult &result, const Alignment &alignment);

} // namespace proving
} // namespace tensorgraft
