#include "core/plan/parts/named_parts.h"

#include "core/plan/compiled_rule.h"
#include "core/plan/scope.h"

#include <algorithm>

namespace tensorgraft {
namespace {

std::string_view leafOf(std::string_view key)
{
    return key.substr(key.find_last_of("./") + 1);
}

class PartNamer {
public:
    PartNamer(const RecipeScope &scope, const PlainView &source) : m_scope(scope), m_source(source) {}

    void examine(const CompiledRule &rule)
    {
        const Rooted &stored = m_source.stored();
        for (const Pattern &pattern : rule.patterns) {
            m_scope.finderFor(stored).visitCandidates(pattern, [&](const Item &item) {
                m_scope.throwIfStopped();
                if (!m_source.index().holderOf(&item) && rule.inputs.size() < 2)
                    return true;
                const std::string key(stored.keyOf(item));
                if (const std::optional<Bindings> bindings = pattern.match(key);
                    bindings && holds(rule, *bindings, key))
                    examineMatch(rule, *bindings, item);
                return true;
            });
        }
    }

    std::unordered_set<const PartedWeight *> named;

private:
    bool holds(const CompiledRule &rule, const Bindings &bindings, const std::string &key) const
    {
        MatchScope scope(m_scope, bindings);
        scope.sourceKeys = {key};
        try {
            return !rule.when || isTrue(evaluate(*rule.when, scope));
        } catch (const Error &) {
            // It asks about a tensor that only the other way of seeing the source has.
            return true;
        }
    }

    std::optional<Bindings> taking(const CompiledRule &rule, const std::string &key) const
    {
        for (const Pattern &pattern : rule.patterns) {
            if (std::optional<Bindings> bindings = pattern.match(key);
                bindings && holds(rule, *bindings, key))
                return bindings;
        }
        return std::nullopt;
    }

    /// Whether taking the plain weight would do to this part what the rule does.
    bool treatsAlike(const CompiledRule &rule, const Bindings &bindings, const std::string &part,
                     const PartedWeight &weight) const
    {
        const std::optional<Bindings> whole = taking(rule, weight.key);
        if (!whole || weight.is(Composite::Kind::Merged))
            return whole.has_value();
        const auto isCast = [](const CompiledStep &step) { return step.op->name == "cast"; };
        if (!std::ranges::all_of(rule.steps, isCast))
            return !weight.is(Composite::Kind::Update);
        if (rule.rule->kind == Rule::Kind::Drop)
            return true;
        const auto movesAlong = [&](const std::string &ofPart, const std::string &ofWhole) {
            if (const std::optional<std::string> moved = movedAlong(part, weight.key, ofWhole))
                return ofPart == *moved;
            // The weight gets another name, and so is wanted plain, unless the part gets one of its own.
            return !weight.is(Composite::Kind::Update) &&
                   (leafOf(ofPart) == leafOf(part) || leafOf(part) == leafOf(weight.key));
        };
        return std::ranges::equal(rule.outputKeys(MatchScope(m_scope, bindings), {part}),
                                  rule.outputKeys(MatchScope(m_scope, *whole), {weight.key}), movesAlong);
    }

    void examineMatch(const CompiledRule &rule, const Bindings &bindings, const Item &lead)
    {
        const std::string key(m_source.stored().keyOf(lead));
        bool leadIsPart = false;
        for (const PartedWeight *weight = m_source.index().holderOf(&lead); weight; weight = weight->outer) {
            leadIsPart = leadIsPart || key != weight->key;
            if (key != weight->key && !treatsAlike(rule, bindings, key, *weight))
                named.insert(weight);
        }
        if (leadIsPart && !isNamed(lead))
            return;
        for (const Expression &input : rule.inputs) {
            const std::string partner = evaluate(input, MatchScope(m_scope, bindings)).asText();
            for (const PartedWeight *weight = m_source.index().holderOf(m_source.stored().find(partner));
                 weight && partner != key; weight = weight->outer) {
                if (partner != weight->key)
                    named.insert(weight);
            }
        }
    }

    bool isNamed(const Item &part) const { return named.contains(m_source.index().holderOf(&part)); }

    const RecipeScope &m_scope;
    const PlainView &m_source;
};

std::optional<Claim> claimOf(const CompiledRule &rule, const RecipeScope &scope, const std::string &key,
                             bool isStored)
{
    // Whether the partners of an absent key are there, nothing tells.
    if (rule.inputs.size() > 1 && !isStored)
        return std::nullopt;
    for (const Pattern &pattern : rule.patterns) {
        std::optional<Bindings> bindings = pattern.match(key);
        if (!bindings || (rule.solve && !rule.solve(*bindings)))
            continue;
        MatchScope match(scope, *bindings);
        match.sourceKeys = {key};
        try {
            if (rule.when && !isTrue(evaluate(*rule.when, match)))
                continue;
        } catch (const Error &) {
            // It asks about the weight, which cannot be had.
            continue;
        }
        if (rule.rule->kind == Rule::Kind::Drop)
            return Claim{rule.index};
        const auto isSplit = [](const CompiledStep &step) { return step.arity == Op::Arity::Split; };
        return Claim{rule.index,
                     std::ranges::any_of(rule.steps, isSplit) ? key : rule.outputKeys(match, {key}).front()};
    }
    return std::nullopt;
}

} // namespace

std::unordered_set<const PartedWeight *> weightsWithNamedParts(const Recipe &recipe, const RecipeScope &scope,
                                                               const PlainView &source)
{
    PartNamer namer(scope, source);
    for (int index = 0; index < std::ssize(recipe.rules); ++index) {
        if (recipe.rules[index].kind != Rule::Kind::Move && recipe.rules[index].kind != Rule::Kind::Drop)
            continue;
        try {
            namer.examine(compileRule(recipe, index, scope));
        } catch (const Error &) {
            // Mapping meets it again, and reports it.
            continue;
        }
    }
    return std::move(namer.named);
}

std::unordered_map<const PartedWeight *, Claim>
claimsOnUnfolded(const Recipe &recipe, const RecipeScope &scope, const PlainView &source)
{
    std::unordered_map<const PartedWeight *, Claim> claims;
    std::vector<const PartedWeight *> open;
    for (const PartedWeight &weight : source.weights()) {
        if (!source.isFolded(weight))
            open.push_back(&weight);
    }
    for (int index = 0; index < std::ssize(recipe.rules) && !open.empty(); ++index) {
        if (recipe.rules[index].kind != Rule::Kind::Move && recipe.rules[index].kind != Rule::Kind::Drop)
            continue;
        try {
            const CompiledRule rule = compileRule(recipe, index, scope);
            for (const PartedWeight *weight : open) {
                scope.throwIfStopped();
                if (auto claim = claimOf(rule, scope, weight->key, weight->hasPart(weight->key)))
                    claims.try_emplace(weight, std::move(*claim));
            }
        } catch (const Error &) {
            // Mapping has met it too, and reported it.
            continue;
        }
        std::erase_if(open, [&](const PartedWeight *weight) { return claims.contains(weight); });
    }
    return claims;
}

} // namespace tensorgraft
