#pragma once

#include "core/prove/trace/models.h"

namespace tensorgraft::proving {

/// How one of the student's weights is made.
struct Way {
    enum class Kind {
        /// From tensors of the source.
        Link,
        /// The student's own tensor.
        Keep,
        /// By its ops alone.
        Fill,
        /// From the weights that `verify` was given for the student; `from` has their keys.
        Given,
    };

    Kind kind = Kind::Link;
    /// For an op that joins `over` members: the keys of each member in turn.
    std::vector<std::string> from;
    Steps ops;
    std::int64_t members = 1;
    /// Which part it takes of an op that splits `over` members, or -1.
    std::int64_t part = -1;
    /// Some of its values are made up, so no run can prove it.
    bool isResized = false;

    /// Equal for equal ways.
    std::string signature() const;
    Way then(const Steps &more) const;
};

/// By the student's keys.
using Ways = std::map<std::string, Way>;

std::string signatureOf(const Ways &ways);

struct Candidate {
    /// The likeliest is the cheapest.
    double cost = 0;
    Ways ways;
};

using Candidates = std::vector<Candidate>;

void sortByCost(Candidates &candidates);
void append(Candidates &all, Candidates more, double extraCost = 0);
Candidates cheapest(Candidates all, std::size_t most);
/// Those of `more` win.
Ways merged(Ways ways, const Ways &more);

bool runsOverMembers(const OpStep &op);

/// Makes the lazy tensors of ways. Everything throws Error where the ops or the shapes do not fit.
struct WayMaker {
    const Models &models;
    /// In the place of the source's.
    Replacements varied;
    Replacements given;

    /// What the ops leave. `targets` are what the last of them should fit, if known.
    Tensors flowsOf(const Way &way, const Tensors &targets) const;
    /// For a link that gives that shape: the same, without ops that depend on a target or a capture.
    Term termOf(const Way &way, const Shape &shape) const;
    TensorPtr make(const std::string &key, const Way &way) const;
    /// Whether both make the same weight, going by a few of its elements. False where one cannot be made.
    bool seemEqual(const std::string &key, const Way &a, const Way &b) const;
    /// For the student's graph, which may read a weight as its parts.
    Change changeFor(const Ways &ways) const;
};

} // namespace tensorgraft::proving
