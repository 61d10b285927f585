#pragma once

#include "core/plan/compiled_rule.h"

namespace tensorgraft {

struct Application;

/// A tensor on its way through a rule, and where it came from.
struct Flow {
    TensorPtr tensor;
    /// The key that it was read from, when no op made it.
    std::string key;
    std::shared_ptr<const Application> madeBy;
    /// Which of that op's outputs it is.
    std::size_t position = 0;

    /// The keys read, each once.
    std::vector<std::string> originKeys() const;
    std::string description() const;
    bool passedThrough(std::string_view opName) const;
    /// Whether an op that passes this test is upstream.
    bool passedThrough(const std::function<bool(const Application &)> &test) const;
};

/// One run of an op.
struct Application {
    const Op *op;
    std::shared_ptr<const StepArguments> arguments;
    std::vector<Flow> inputs;
    std::size_t outputCount;
    int line;
    /// The number of ways from a result back to the source, which a lazy tensor may walk one by one.
    std::size_t paths = 1;
    /// Kept where it has several outputs, whose descriptions would otherwise multiply along a chain.
    mutable std::string description;
};

/// The tensors that a rule holds for one set of captures.
struct Lane {
    Bindings bindings;
    std::vector<std::string> inputKeys;
    std::vector<Flow> flows;
};

/// An Error of the op on that line.
struct StepError : Error {
    StepError(const std::string &cause, int stepLine) : Error(cause), line(stepLine) {}

    int line;
};

/// Runs a rule's ops, on shapes alone.
struct OpChain {
    const CompiledRule &rule;
    const RecipeScope &recipe;
    std::int64_t seed;
    /// Whether parts that are numbered from 1 are taken to be all.
    bool mayCountFromOne;
    /// What an op has to say, with its key and line.
    std::function<void(Diagnostic)> tell;

    /// The lane must outlive the scope.
    MatchScope scopeOf(const Lane &lane) const;
    /// Takes the lanes that differ only in the captures that ops join across. In those that it returns,
    /// the flows pair up with the rule's output keys. Those are `outputKeys`, unless that is empty. Throws
    /// StepError.
    std::vector<Lane> run(std::vector<Lane> lanes, const std::vector<std::string> &outputKeys) const;
};

/// Completes the arguments and applies the op, or with `inverse` undoes it. Throws Error.
Tensors callOp(const Op &op, const Value &arguments, OpCall call, bool inverse);

} // namespace tensorgraft
