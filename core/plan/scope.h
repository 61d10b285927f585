#pragma once

#include "core/plan/file_facts.h"
#include "core/plan/key_finder.h"
#include "core/recipe/lookups.h"
#include "core/recipe/recipe.h"

#include <map>

namespace tensorgraft {

struct PlanSource;

/// An expression asked about the source while a recipe runs in reverse without it.
class OriginalNeeded : public Error {
public:
    OriginalNeeded() : Error("it depends on the original's keys or shapes; give the original with --target")
    {
    }
};

/// An expression asked about a tensor that the target lacks.
class TargetLacksKey : public Error {
public:
    using Error::Error;
};

/// How a recipe is being run.
struct RecipeRun {
    /// The files that the source is made of, or null for just its own checkpoint. They must outlive the
    /// scope.
    const std::vector<PlanSource> *sources = nullptr;
    bool isReversal = false;
    /// False when the source is absent or worked out in reverse, and so lacks its values, metadata and order.
    bool hasFiles = true;
};

/// What every expression of a recipe sees: params, lets, the config and the two checkpoints.
/// It remembers answers, and so belongs to one thread.
class RecipeScope final : public Scope {
public:
    /// Either checkpoint may be null. Throws Error for a param that does not exist or has a wrong value.
    RecipeScope(const Recipe &recipe, const Value::Map &params, const Rooted *source, const Rooted *target,
                const Value &config, const Context &context = {}, RecipeRun run = {});

    const Rooted *source() const { return m_source; }
    const Rooted *target() const { return m_target; }
    const RecipeRun &run() const { return m_run; }
    const Rooted &requireTarget() const;
    bool isConstant(const std::string &name) const { return m_constants.contains(name); }

    SharedValue lookup(const std::string &name) const override { return lookupFrom(name, *this); }
    SharedValue call(const std::string &function, const Value::List &arguments) const override;
    TextPositions &positions() const override { return m_positions; }
    void throwIfStopped() const override { m_context.throwIfStopped(); }
    /// A `let` that uses captures or a rule's tensors is evaluated in `where`.
    SharedValue lookupFrom(const std::string &name, const Scope &where) const;
    /// `side` must outlive the scope.
    KeyFinder &finderFor(const Rooted &side) const;

private:
    /// Keeps a failure too, which would otherwise be worked out again for each key.
    struct Answer {
        SharedValue value;
        std::exception_ptr failure;

        SharedValue get(const std::function<SharedValue()> &find);
    };
    struct Constant {
        Expression expression;
        bool isParam = false;
        bool dependsOnRule = false;
        mutable bool evaluating = false;
        mutable Answer answer;
    };

    void setParam(const Recipe &recipe, const Field &param);
    void findRuleDependence();
    SharedValue valueOf(const std::string &name, const Constant &constant, const Scope &where) const;
    FileFacts &factsAbout(bool target) const;
    Value askAboutKeys(std::string_view question, bool inTarget, const std::string &pattern) const;
    Value askAboutTensor(std::string_view question, bool inTarget, const Value::List &arguments) const;

    const Rooted *m_source;
    const Rooted *m_target;
    SharedValue m_config;
    Context m_context;
    RecipeRun m_run;
    std::map<std::string, Constant> m_constants;
    mutable std::map<const Rooted *, KeyFinder> m_finders;
    /// By function and pattern.
    mutable std::map<std::pair<std::string, std::string>, Answer> m_answers;
    mutable std::optional<FileFacts> m_sourceFacts;
    mutable std::optional<FileFacts> m_targetFacts;
    mutable TextPositions m_positions;
};

/// Adds what one match of a rule sees: its captures and its tensors.
struct MatchScope final : Scope {
    MatchScope(const RecipeScope &recipeScope, const Bindings &captures)
        : recipe(recipeScope), bindings(captures)
    {
    }

    const RecipeScope &recipe;
    const Bindings &bindings;
    /// The keys that the rule reads, and a way to those that it writes.
    std::vector<std::string> sourceKeys;
    std::function<std::vector<std::string>()> targetKeys;
    /// While an op runs: its tensor, and that tensor's position among those that the rule holds.
    TensorPtr input;
    std::size_t part = 0;

    SharedValue lookup(const std::string &name) const override;
    SharedValue call(const std::string &function, const Value::List &arguments) const override
    {
        return recipe.call(function, arguments);
    }
    TextPositions &positions() const override { return recipe.positions(); }
    std::optional<std::string> capturedText(const std::string &name) const override;
    void throwIfStopped() const override { recipe.throwIfStopped(); }
};

} // namespace tensorgraft
