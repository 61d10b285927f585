#pragma once

#include "core/base/diagnostic.h"
#include "core/checkpoint/root.h"
#include "core/recipe/recipe.h"

namespace tensorgraft {

struct Composite;

struct PlanSource {
    CheckpointPtr checkpoint;
    /// When set, this source's keys appear under `<prefix>/`.
    std::string prefix;
    /// The `config.json` beside it, or null. Text says why it cannot be read.
    Value config;
};

/// Opens a model and reads the config beside it. `variant` is as for openModel().
PlanSource openSource(const std::string &path, const Context &context = {}, const std::string &variant = {});

/// Everything that a plan depends on.
struct PlanRequest {
    Recipe recipe;
    /// One, or several that are seen as one tree.
    std::vector<PlanSource> sources;
    /// May be null.
    CheckpointPtr target;

    /// What the command line can set over the recipe. Empty roots defer to it, then to detection.
    Value::Map params;
    std::string sourceRoot;
    std::string targetRoot;
    std::optional<DType> dtype;
    bool keepRest = false;
    /// The source is what the recipe made, and the target, if any, is what it was made from.
    bool reverse = false;
    /// The kinds of problem that only warn, besides the recipe's. The job applies them; a plan ignores them.
    std::vector<std::string> allow;

    /// Call it last: in reverse, the config that the recipe reads lies beside the original.
    void setTarget(const PlanSource &opened);
};

/// One tensor of the output. Keys are relative to the roots.
struct PlannedTensor {
    enum class Origin {
        Rule,
        /// No rule took it, and it keeps its name.
        Copied,
        Kept,
        Initialised,
        /// The target ties it to a key that is filled.
        Tied,
    };

    std::string key;
    Origin origin = Origin::Rule;
    /// An index into the recipe's rules, or -1.
    int rule = -1;
    /// As the source stores them: a weight that is decoded lists its parts.
    std::vector<std::string> sources;
    /// For people: "qkv.weight | split: {dim: 0} | part 2 of 3".
    std::string expression;
    /// Lazy, with its final dtype: read any part of it for a preview. Null when an op failed.
    /// It may not fit the target, or may lack data; a problem then carries this key.
    TensorPtr tensor;
    /// The same before `--dtype`, `output.dtype` or the target's dtype was applied.
    TensorPtr beforeFinalCast;
    /// The item of `sources[0]`, or null.
    const Item *firstSource = nullptr;
};

/// What a conversion would do. It holds no tensor data, and making it reads none, but for a sample of
/// the sources after the first, which tells them apart in the stamp.
struct Plan {
    Rooted source;
    std::optional<Rooted> target;

    /// In the target's order, or without one in the source's.
    std::vector<PlannedTensor> tensors;
    /// The weights that the output stores in parts, with keys relative to the root.
    std::vector<std::shared_ptr<const Composite>> composites;
    /// The source's plain values that the output keeps, each with its new key. Empty with a target.
    std::vector<std::pair<std::string, const Item *>> values;

    /// Target tensors that nothing fills.
    std::vector<std::string> missing;
    /// Source tensors that the recipe drops, by a rule or by `unmatched: drop`.
    std::vector<std::string> dropped;
    /// Source tensors that reach no output, though nothing drops them.
    std::vector<std::string> unused;
    /// Whole keys of the source, outside its root, that the output lacks.
    std::vector<std::string> leftOut;
    /// For each rule, how many tensors and values it matched.
    std::vector<std::int64_t> matchCounts;
    /// Everything at once, problems first.
    Diagnostics diagnostics;

    /// The recipe's `output`, evaluated.
    struct Output {
        std::optional<std::string> root;
        bool keepRest = false;
        Value::Map values;
        Value::Map files;
        Value::Map config;
        Value tokens;
        Metadata metadata;
    } output;
    /// Every checkpoint that was given, so that none of their files is overwritten unawares.
    std::vector<CheckpointPtr> inputs;

    bool hasProblems() const { return tensorgraft::hasProblems(diagnostics); }
    /// By output key; null when absent.
    const PlannedTensor *find(std::string_view key) const;

    /// Positions in `tensors`.
    KeyIndex positions;
};

/// A pure function. What is wrong with the mapping goes into Plan::diagnostics; only a request that
/// makes no sense (an unknown param, a root that does not exist) throws Error.
Plan makePlan(const PlanRequest &request, const Context &context = {});

} // namespace tensorgraft
