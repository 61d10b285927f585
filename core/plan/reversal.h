#pragma once

#include "core/plan/mapping.h"
#include "core/plan/stamp.h"

// The parts of mapReverse(). With the original at hand, the recipe is planned forward on its shapes and each
// op is then undone. Without it, the rules are mirrored, and the result is checked by planning it forward.
namespace tensorgraft {

/// The run that is being undone.
struct ForwardRun {
    const Recipe &recipe;
    Value::Map params;
    const Value &config;
    /// What was made, standing in for the target; null when the run is known to have had none.
    const Rooted *target;
    /// Its stamp; null when what was made bears none of this recipe.
    const Stamp *stamp;
    const Context &context;

    /// Whether the original is at hand, and not just worked out from the rules.
    bool hasOriginal;

    RecipeScope scope(const Rooted *original) const
    {
        return {
            recipe, params, original, target, config, context, {.isReversal = true, .hasFiles = hasOriginal}};
    }
};

Mapping unwind(const ForwardRun &run, const Rooted &converted, const Rooted &original);
Mapping mirror(const ForwardRun &run, const Rooted &converted);

/// `kept` and `other` both give the tensor `key` back. Where they did so by moving elements alone, `kept` is
/// made to report values that differ, as they do after training.
void compareCopies(const std::string &key, Flow &kept, const Flow &other);

/// Without a stamp: the converted keys that the recipe could also have made from other keys than those that
/// `mapping` gives back. `rules` are all that are switched on, and `mirrors` their mirror images.
void reportOtherKeys(const Recipe &recipe, const RecipeScope &scope, const std::vector<CompiledRule> &rules,
                     const std::vector<CompiledRule> &mirrors, const Rooted &converted, Mapping &mapping);

/// Without a stamp: the params that were not given and the target that there may not have been, where the
/// values depend on them. `forward` is the run on `original`.
void reportOtherRuns(const ForwardRun &run, const Rooted &original, const Mapping &forward,
                     Diagnostics &diagnostics);

} // namespace tensorgraft
