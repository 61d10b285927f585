#include "core/plan/compiled_rule.h"

#include "core/base/text.h"
#include "core/plan/rename_table.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

/// Index arithmetic is undone by trying every index below this.
constexpr int maxIndex = 4096;

/// Finds a capture again from the numbers that expressions over it made, as `<i//2>` and `<i%2>`.
struct IndexSolver {
    std::string capture;
    /// The captures that stand for those expressions in the mirrored pattern.
    std::vector<std::pair<std::string, Expression>> slots;
    /// From the slots' texts, each followed by a comma, to the indices that give them.
    std::multimap<std::string, int> indices;

    void tabulate(const RecipeScope &scope)
    {
        for (int index = 0; index < maxIndex; ++index) {
            scope.throwIfStopped();
            const Bindings bindings = {{capture, std::to_string(index)}};
            std::string texts;
            try {
                for (const auto &[name, expression] : slots)
                    texts += asKeyText(evaluate(expression, MatchScope(scope, bindings))) + ',';
            } catch (const Error &) {
                // An index may be out of range for a list. If even the first few fail, it is no index at all.
                if (indices.empty() && index == 8)
                    throw;
                continue;
            }
            indices.emplace(texts, index);
        }
    }

    bool solve(Bindings &bindings) const
    {
        std::string texts;
        for (const auto &[name, expression] : slots)
            texts += *findBinding(bindings, name) + ',';
        const auto [first, last] = indices.equal_range(texts);
        std::erase_if(bindings, [&](const auto &binding) {
            return std::ranges::count(slots, binding.first, &decltype(slots)::value_type::first) > 0;
        });
        if (const std::string *known = findBinding(bindings, capture))
            return std::any_of(first, last,
                               [&](const auto &entry) { return std::to_string(entry.second) == *known; });
        if (first == last && parseInteger(texts.substr(0, texts.find(','))) >= maxIndex / 2)
            throw Error(
                fmt::format("<{}> may be {} or more; give the original with --target", capture, maxIndex));
        if (first == last)
            return false;
        if (std::next(first) != last)
            throw Error(fmt::format("several values of <{}> give this key; give the original with --target",
                                    capture));
        bindings.emplace_back(capture, std::to_string(first->second));
        return true;
    }
};

/// Makes a pattern of one of the rule's `to`.
void mirrorKey(const CompiledRule &forward, const Expression &key, const RecipeScope &scope,
               CompiledRule &mirror)
{
    Pattern pattern;
    std::map<std::string, IndexSolver> solvers;
    for (const Expression &piece : key.operands) {
        std::vector<std::string> captures = namesIn(piece);
        std::erase_if(captures,
                      [&](const std::string &name) { return scope.isConstant(name) || name == "config"; });
        if (captures.empty()) {
            pattern.parts.push_back({.text = asKeyText(evaluate(piece, scope))});
        } else if (piece.kind == Expression::Kind::Name) {
            const Capture *original = forward.patterns[0].findCapture(piece.text);
            pattern.parts.push_back(
                {.capture = original ? *original : Capture{.name = piece.text, .digitsOnly = true}});
        } else if (const Capture *original = forward.patterns[0].findCapture(captures[0]);
                   captures.size() == 1 && !(original && original->crossesSegments)) {
            const std::string slot = "#" + std::to_string(pattern.parts.size());
            solvers[captures[0]].capture = captures[0];
            solvers[captures[0]].slots.emplace_back(slot, piece);
            pattern.parts.push_back({.capture = Capture{slot}});
        } else {
            throw OriginalNeeded();
        }
    }
    for (auto &[name, solver] : solvers)
        solver.tabulate(scope);
    mirror.patterns = {std::move(pattern)};
    mirror.solve = [solvers = std::move(solvers)](Bindings &bindings) {
        return std::ranges::all_of(solvers, [&](const auto &entry) { return entry.second.solve(bindings); });
    };
}

/// Puts the undoing of a table of renames before the mirror's pattern.
void mirrorRenames(const CompiledRule &forward, CompiledRule &mirror)
{
    for (const auto &[old, replacement] : forward.renames->entries()) {
        if (replacement.empty())
            throw Error(fmt::format(
                "the keys do not show where '{}' was removed; give the original with --target", old));
    }
    mirror.solve = [table = forward.renames, pattern = mirror.patterns[0], solve = mirror.solve,
                    takesAll = !forward.solve](Bindings &bindings) {
        const std::optional<std::string> key = table->undo(bindings[0].second);
        std::optional<Bindings> taken =
            key && (takesAll || *key != bindings[0].second) ? pattern.match(*key) : std::nullopt;
        if (!taken)
            return false;
        bindings = std::move(*taken);
        return solve(bindings);
    };
    mirror.patterns = {anyKey()};
    mirror.renames = nullptr;
    for (Expression &input : mirror.inputs)
        input = forward.renames->appliedTo(std::move(input));
}

} // namespace

std::vector<CompiledRule> mirrorRule(const CompiledRule &forward, const RecipeScope &scope)
{
    CompiledRule mirror = forward;
    mirror.reversed = true;
    mirror.outputs = forward.inputs;
    std::ranges::reverse(mirror.steps);
    bool endsAsOne = forward.inputs.size() == 1;
    for (const CompiledStep &step : forward.steps) {
        if (step.arity != Op::Arity::Each && step.over.empty())
            endsAsOne = step.arity == Op::Arity::Join;
    }
    for (CompiledStep &step : mirror.steps) {
        if (step.arity != Op::Arity::Each)
            step.arity = step.arity == Op::Arity::Join ? Op::Arity::Split : Op::Arity::Join;
    }

    std::vector<Expression> made = forward.outputs.empty() ? forward.inputs : forward.outputs;
    made.resize(forward.outputs.empty() && endsAsOne ? 1 : made.size());
    std::vector<CompiledRule> mirrors;
    for (std::size_t copy = 0; copy < (endsAsOne ? made.size() : 1); ++copy) {
        scope.throwIfStopped();
        mirror.inputs = endsAsOne ? std::vector{made[copy]} : made;
        mirror.firstPart = copy;
        const auto lead = std::ranges::max_element(mirror.inputs, {},
                                                   [](const Expression &key) { return namesIn(key).size(); });
        mirror.lead = lead - mirror.inputs.begin();
        mirrorKey(forward, *lead, scope, mirror);
        if (forward.renames)
            mirrorRenames(forward, mirror);
        mirrors.push_back(mirror);
    }
    return mirrors;
}

} // namespace tensorgraft
