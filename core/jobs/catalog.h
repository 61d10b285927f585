#pragma once

#include "core/jobs/result.h"
#include "core/ops/op.h"
#include "core/recipe/recipe.h"

// What Tensorgraft brings along: `recipes` and `ops`. An empty name asks for all.

namespace tensorgraft::jobs {

struct RecipesRequest {
    std::string name;
};

struct RecipesResult : Result {
    /// The `path` of a built-in is its name.
    std::vector<Recipe> recipes;
    bool isListing = false;

    Value json() const;
};

RecipesResult run(const RecipesRequest &request);

struct OpsRequest {
    std::string name;
};

struct OpsResult : Result {
    std::vector<const Op *> ops;

    Value json() const;
};

OpsResult run(const OpsRequest &request);

/// As the JSON spells them.
std::string_view nameOf(Op::Group group);
std::string_view nameOf(OpArgument::Type type);

} // namespace tensorgraft::jobs
