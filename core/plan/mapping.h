#pragma once

#include "core/checkpoint/item_set.h"
#include "core/plan/op_chain.h"
#include "core/plan/plan.h"

#include <unordered_set>

namespace tensorgraft {

/// An output before its dtype is settled and it is checked against the target.
struct Draft {
    std::string key;
    PlannedTensor::Origin origin = PlannedTensor::Origin::Rule;
    int rule = -1;
    /// Its tensor is null when an op failed.
    Flow flow;
    std::vector<std::string> sources;
};

/// What the rules make of a source.
struct Mapping {
    std::vector<Draft> drafts;
    std::vector<std::pair<std::string, const Item *>> values;
    std::unordered_set<const Item *> dropped;
    /// Those of them that no rule names: they go with all the rest. As the rules saw them.
    std::unordered_set<const Item *> swept;
    std::vector<std::int64_t> matchCounts;
    Diagnostics diagnostics;
    /// The rules that may match nothing: a tie did their work, or the cause is reported.
    std::unordered_set<int> excused;

    /// Collects what is said about many keys into one diagnostic.
    void tell(const Diagnostic &diagnostic);
    void addTold();

private:
    struct Told {
        Diagnostic diagnostic;
        std::vector<std::string> keys;
    };
    std::map<std::pair<int, std::string>, Told> m_told;
};

/// Whether any tensor has two keys.
bool hasTies(const Rooted &side);

/// Runs a recipe's rules in either direction.
class Mapper {
public:
    /// `destination` may be null. In reverse, `origin` is what the scope calls the target.
    Mapper(const Recipe &recipe, const RecipeScope &scope, const Rooted &origin, const Rooted *destination,
           bool hasOneSource = false);

    /// Each rule, or a problem for it.
    std::vector<CompiledRule> compileRules();
    /// For Move and Drop rules, in their order.
    void take(const CompiledRule &rule);
    /// What no rule took is copied, dropped or refused.
    void settleUnmatched(Recipe::Unmatched unmatched);
    /// For Keep and Init rules, after all else.
    void fill(const CompiledRule &rule);
    /// The tensors that the destination ties to one that is filled. Before and after fill().
    void fillTies();

    void report(const CompiledRule &rule, const std::string &key, const Error &error);
    /// The drafts are indexed by position: remove some only after the last rule has run.
    Mapping &mapping() { return m_mapping; }

private:
    struct Match {
        Lane lane;
        std::vector<const Item *> items;
    };
    /// A key that a rule would have taken, had its partner been there.
    struct HalfMatch {
        const Item *item;
        int rule;
        std::string partner;
    };

    OpChain chainOf(const CompiledRule &rule);
    std::vector<std::pair<const Item *, Bindings>> candidates(const CompiledRule &rule, const Rooted &side);
    std::optional<Match> complete(const CompiledRule &rule, const Item &lead, Bindings bindings);
    /// The half matches that complete() never sees, since the key that starts a match is the absent one.
    void noteLeadless(const CompiledRule &rule);
    void noteHalfMatch(const CompiledRule &rule, const Item &item, const Bindings &bindings,
                       const std::string &absent);
    int &lastRuleOf(const Item *item);
    bool holds(const CompiledRule &rule, const Lane &lane);
    void makeOutputs(const CompiledRule &rule, std::vector<Lane> lanes);
    void add(Draft draft);
    bool isWritten(std::string_view key) const;
    void reportHalfMatches();

    const Recipe &m_recipe;
    const RecipeScope &m_scope;
    const Rooted &m_origin;
    const Rooted *m_destination;
    bool m_hasOneSource;
    Mapping m_mapping;
    ItemSet m_taken;
    /// For each item of the origin's checkpoint, the index of the last rule that matched it, or -1.
    std::vector<int> m_lastRules;
    std::unordered_set<int> m_takersOfTheRest;
    /// The destination's tensors that `keep` and `init` have filled.
    std::unordered_set<const Tensor *> m_filled;
    bool m_hasTiesToFill = true;
    KeyIndex m_draftKeys;
    std::unordered_set<std::string> m_valueKeys;
    std::vector<HalfMatch> m_halfMatches;
};

/// Runs every rule forward, and checks `require`, `expect` and the rules that match nothing.
Mapping mapForward(const Recipe &recipe, const RecipeScope &scope, bool hasOneSource = true);

/// Undoes the recipe on `converted`. With `original`, the sizes and names come from there.
Mapping mapReverse(const PlanRequest &request, const Rooted &converted, const Rooted *original,
                   const Value &config, const Context &context);

} // namespace tensorgraft
