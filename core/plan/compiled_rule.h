#pragma once

#include "core/ops/op.h"
#include "core/plan/scope.h"

namespace tensorgraft {

class RenameTable;

/// An op's arguments, evaluated.
struct StepArguments {
    StepArguments(const Op &op, Value evaluated);

    /// As the recipe gives them, and with their fallbacks.
    Value given;
    Value complete;
    /// The op as a recipe would write it.
    std::string text;
};

struct CompiledStep {
    const Op *op = nullptr;
    /// In the direction in which it runs.
    Op::Arity arity = Op::Arity::Each;
    Expression arguments;
    std::optional<Expression> when;
    /// The capture that it runs across, or empty.
    std::string over;
    int line = 0;
    /// Whether the arguments name nothing, and so are the same for every tensor.
    bool isConstant = false;
    mutable std::shared_ptr<const StepArguments> latest;

    /// Throws Error.
    std::shared_ptr<const StepArguments> argumentsIn(const Scope &scope) const;
};

/// A rule with its texts parsed, ready to run forward or, mirrored, in reverse.
struct CompiledRule {
    const Rule *rule = nullptr;
    int index = -1;
    bool reversed = false;

    /// A key that fits any of these starts a match. A Move rule has one.
    std::vector<Pattern> patterns;
    /// The other patterns of `from`, but for those that compute with the captures.
    std::vector<Pattern> partners;
    /// Turns down a key that the pattern took, as one that a table of renames leaves as it is. In reverse, it
    /// also turns what the pattern took into the rule's own captures. May be empty.
    std::function<bool(Bindings &)> solve;
    /// The keys that a match reads, of which the one at `lead` is the pattern's.
    std::vector<Expression> inputs;
    std::size_t lead = 0;
    /// The keys that it writes; empty when the names stay.
    std::vector<Expression> outputs;
    /// Applied to those keys; null when there is none.
    std::shared_ptr<const RenameTable> renames;
    /// In reverse, for one of several copies: its position in `to`.
    std::size_t firstPart = 0;

    std::optional<Expression> when;
    std::vector<CompiledStep> steps;

    /// Whether its condition is false whatever it matches, as when a param decides it.
    bool isSwitchedOff(const RecipeScope &scope) const;
    /// Whether its patterns can match nothing but derived buffers, so that no weight depends on it.
    bool isAboutBuffers() const;
    /// Also a `drop` or `keep` of masks and tied heads.
    bool isAboutOptionalTensors() const;
    /// Whether it takes all that is left below some prefix, and so says nothing about any one key.
    bool takesTheRest() const;
    std::vector<std::string> outputKeys(const MatchScope &scope,
                                        const std::vector<std::string> &inputKeys) const;
};

/// Throws Error when an expression in a pattern fails.
CompiledRule compileRule(const Recipe &recipe, int index, const RecipeScope &scope);

/// The rules that turn what `forward` made back into what it took: one, or one for each copy.
/// Throws Error when the text alone does not allow that.
std::vector<CompiledRule> mirrorRule(const CompiledRule &forward, const RecipeScope &scope);

} // namespace tensorgraft
