#include "core/plan/mapping.h"

#include "core/base/text.h"
#include "core/checkpoint/buffers.h"
#include "core/plan/diagnostics.h"
#include "core/recipe/template.h"

#include <fmt/core.h>

#include <utility>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;
using Origin = PlannedTensor::Origin;

/// Rules may give this many tensors more than a multiple of the source's.
constexpr std::size_t maxExtraOutputs = 2'000'000;

Origin originOf(const Rule &rule)
{
    return rule.kind == Rule::Kind::Keep   ? Origin::Kept
           : rule.kind == Rule::Kind::Init ? Origin::Initialised
                                           : Origin::Rule;
}

/// The captures that tell one group of matches from another: all but those that an op joins across.
Bindings groupOf(const CompiledRule &rule, Bindings bindings)
{
    for (const CompiledStep &step : rule.steps) {
        if (step.arity == Op::Arity::Join)
            std::erase_if(bindings, [&](const auto &binding) { return binding.first == step.over; });
    }
    return bindings;
}

} // namespace

void Mapping::tell(const Diagnostic &diagnostic)
{
    Told &told = m_told.try_emplace({diagnostic.line, diagnostic.message}, Told{diagnostic}).first->second;
    if (!diagnostic.key.empty())
        told.keys.push_back(diagnostic.key);
}

void Mapping::addTold()
{
    for (auto &[place, told] : std::exchange(m_told, {})) {
        if (!told.keys.empty())
            told.diagnostic.message = listSome(told.keys) + ": " + told.diagnostic.message;
        diagnostics.push_back(std::move(told.diagnostic));
    }
}

Mapper::Mapper(const Recipe &recipe, const RecipeScope &scope, const Rooted &origin,
               const Rooted *destination, bool hasOneSource)
    : m_recipe(recipe), m_scope(scope), m_origin(origin), m_destination(destination),
      m_hasOneSource(hasOneSource), m_taken(origin), m_lastRules(origin.checkpoint()->items().size(), -1),
      m_draftKeys(origin.items().size())
{
    m_mapping.matchCounts.resize(recipe.rules.size());
    // Room for some splits, since moving every draft to a larger array is dear.
    m_mapping.drafts.reserve(origin.items().size() * 3 / 2);
}

std::vector<CompiledRule> Mapper::compileRules()
{
    std::vector<CompiledRule> rules;
    for (int index = 0; index < std::ssize(m_recipe.rules); ++index) {
        m_scope.throwIfStopped();
        try {
            rules.push_back(compileRule(m_recipe, index, m_scope));
        } catch (const Error &error) {
            report({&m_recipe.rules[index], index}, {}, error);
        }
    }
    return rules;
}

void Mapper::report(const CompiledRule &rule, const std::string &key, const Error &error)
{
    const auto *step = dynamic_cast<const StepError *>(&error);
    const bool aboutSource = rule.rule->kind == Rule::Kind::Move || rule.rule->kind == Rule::Kind::Drop;
    m_mapping.excused.insert(rule.index);
    m_mapping.diagnostics.push_back({Severity::Problem,
                                     rule.reversed ? "irreversible"
                                     : step        ? "op"
                                                   : "rule",
                                     key.empty() ? error.what() : fmt::format("{}: {}", key, error.what()),
                                     aboutSource ? "" : key, aboutSource ? key : "", rule.index,
                                     step ? step->line : rule.rule->line});
}

OpChain Mapper::chainOf(const CompiledRule &rule)
{
    // No file can have been forgotten, and the recipe claims to know every key of this one.
    const bool mayCountFromOne = m_hasOneSource && m_recipe.unmatched == Recipe::Unmatched::Error;
    return {rule, m_scope, m_recipe.seed, mayCountFromOne, [this, &rule](Diagnostic told) {
                told.rule = rule.index;
                m_mapping.tell(told);
            }};
}

std::vector<std::pair<const Item *, Bindings>> Mapper::candidates(const CompiledRule &rule,
                                                                  const Rooted &side)
{
    std::vector<std::pair<const Item *, Bindings>> found;
    std::unordered_set<const Item *> seen;
    for (const Pattern &pattern : rule.patterns) {
        m_scope.finderFor(side).visitCandidates(pattern, [&](const Item &item) {
            if (&side == &m_origin && m_taken.contains(&item))
                return true;
            std::optional<Bindings> bindings;
            try {
                bindings = pattern.match(side.keyOf(item));
                if (bindings && (!rule.solve || rule.solve(*bindings)) &&
                    (rule.patterns.size() == 1 || seen.insert(&item).second))
                    found.emplace_back(&item, std::move(*bindings));
            } catch (const Error &error) {
                report(rule, std::string(side.keyOf(item)), error);
                // A pattern that gives up on one key has spent long on it, and would on the next.
                return bindings.has_value();
            }
            return true;
        });
    }
    return found;
}

int &Mapper::lastRuleOf(const Item *item)
{
    return m_lastRules[item - m_origin.checkpoint()->items().data()];
}

std::optional<Mapper::Match> Mapper::complete(const CompiledRule &rule, const Item &lead, Bindings bindings)
{
    Match match{{std::move(bindings)}};
    std::string absent;
    for (std::size_t i = 0; i < std::max<std::size_t>(rule.inputs.size(), 1); ++i) {
        const std::string key =
            i == rule.lead ? std::string(m_origin.keyOf(lead))
                           : evaluate(rule.inputs[i], MatchScope(m_scope, match.lane.bindings)).asText();
        const Item *item = i == rule.lead ? &lead : m_origin.find(key);
        if (!item || (i != rule.lead && (!item->isTensor() || m_taken.contains(item)))) {
            absent = key;
            continue;
        }
        match.items.push_back(item);
        match.lane.inputKeys.push_back(key);
        match.lane.flows.push_back({item->tensor(), key});
    }
    if (absent.empty())
        return match;
    // An adapter is for some of a model's weights. Its own tensors must all be used, which is checked later.
    const bool isUnadapted = rule.lead == 0 && match.items.size() == 1 &&
                             std::ranges::count(rule.rule->ops, "merge_lora", &OpStep::name) > 0 &&
                             !m_hasOneSource;
    if (!isUnadapted)
        noteHalfMatch(rule, lead, match.lane.bindings, absent);
    return std::nullopt;
}

void Mapper::noteHalfMatch(const CompiledRule &rule, const Item &item, const Bindings &bindings,
                           const std::string &absent)
{
    if (rule.rule->optional || !item.isTensor() || isDerivedBuffer(item.key, *item.tensor()))
        return;
    const auto isMeant = [&] {
        try {
            Lane lane{bindings};
            for (const Expression &input : rule.inputs)
                lane.inputKeys.push_back(evaluate(input, MatchScope(m_scope, bindings)).asText());
            return holds(rule, lane);
        } catch (const Error &) {
            // The condition asks about the absent tensor.
            return true;
        }
    };
    if (!rule.when || isMeant())
        m_halfMatches.push_back({&item, rule.index, absent});
}

void Mapper::noteLeadless(const CompiledRule &rule)
{
    if (rule.partners.empty() || rule.rule->optional || rule.reversed)
        return;
    CompiledRule byPartner = rule;
    byPartner.patterns = rule.partners;
    for (const auto &[item, bindings] : candidates(byPartner, m_origin)) {
        m_scope.throwIfStopped();
        if (lastRuleOf(item) == rule.index || bindings.size() != rule.patterns[0].captureNames().size())
            continue;
        const std::string key = evaluate(rule.inputs[rule.lead], MatchScope(m_scope, bindings)).asText();
        if (const Item *lead = m_origin.find(key); !lead || m_taken.contains(lead))
            noteHalfMatch(rule, *item, bindings, key);
    }
}

bool Mapper::holds(const CompiledRule &rule, const Lane &lane)
{
    try {
        return !rule.when || isTrue(evaluate(*rule.when, chainOf(rule).scopeOf(lane)));
    } catch (const OriginalNeeded &) {
        // The result of a reversal is checked by running the recipe forward on it.
        return true;
    } catch (const TargetLacksKey &) {
        if (!rule.rule->optional)
            throw;
        return false;
    }
}

void Mapper::take(const CompiledRule &rule)
{
    const bool drops = rule.rule->kind == Rule::Kind::Drop;
    const bool takesValues = drops || (rule.steps.empty() && rule.inputs.size() == 1);
    const bool joinsAcross =
        std::ranges::any_of(rule.steps, [](const CompiledStep &step) { return !step.over.empty(); });
    std::vector<std::vector<Lane>> groups;
    std::map<Bindings, std::size_t> groupPositions;
    std::vector<const Item *> matched;
    const auto noteMatched = [&](const Item *item) {
        if (std::exchange(lastRuleOf(item), rule.index) != rule.index)
            matched.push_back(item);
    };
    for (auto &[item, bindings] : candidates(rule, m_origin)) {
        m_scope.throwIfStopped();
        if (!item->isTensor() && !takesValues)
            continue;
        try {
            std::optional<Match> match = complete(rule, *item, std::move(bindings));
            if (!match || !holds(rule, match->lane))
                continue;
            if (!item->isTensor() && !drops) {
                for (const std::string &key :
                     rule.outputKeys(chainOf(rule).scopeOf(match->lane), match->lane.inputKeys))
                    m_mapping.values.emplace_back(key, item);
            } else if (!drops) {
                Bindings group = joinsAcross ? groupOf(rule, match->lane.bindings) : Bindings();
                const std::size_t position =
                    !joinsAcross || group.size() == match->lane.bindings.size()
                        ? groups.size()
                        : groupPositions.try_emplace(std::move(group), groups.size()).first->second;
                groups.resize(std::max(groups.size(), position + 1));
                groups[position].push_back(std::move(match->lane));
            }
            std::ranges::for_each(match->items, noteMatched);
        } catch (const Error &error) {
            // A condition on shapes is simply not about plain values.
            if (item->isTensor()) {
                report(rule, std::string(m_origin.keyOf(*item)), error);
                noteMatched(item);
            }
        }
    }
    noteLeadless(rule);
    if (!rule.reversed && rule.takesTheRest())
        m_takersOfTheRest.insert(rule.index);
    const auto tensors = std::ranges::count_if(matched, &Item::isTensor);
    m_mapping.matchCounts[rule.index] += tensors > 0 ? tensors : std::ssize(matched);
    // Only now, so that one tensor can be the partner in many matches of this rule.
    if (!rule.rule->also || rule.reversed) {
        for (const Item *item : matched)
            m_taken.insert(item);
    }
    if (drops)
        m_mapping.dropped.insert(matched.begin(), matched.end());
    if (drops && rule.takesTheRest() && rule.patterns.size() == 1 && rule.patterns[0].parts.size() == 1)
        m_mapping.swept.insert(matched.begin(), matched.end());
    const std::size_t limit = maxExtraOutputs + 8 * m_origin.items().size();
    for (std::vector<Lane> &group : groups) {
        makeOutputs(rule, std::move(group));
        if (m_mapping.drafts.size() > limit)
            throw RecipeError(m_recipe.path, rule.rule->line,
                              fmt::format("the rules give more than {} tensors", limit));
    }
}

void Mapper::makeOutputs(const CompiledRule &rule, std::vector<Lane> lanes)
{
    m_scope.throwIfStopped();
    const OpChain chain = chainOf(rule);
    const bool readsSource = rule.rule->kind == Rule::Kind::Move;
    const auto isSkipped = [&](const std::string &key) {
        return readsSource && rule.rule->optional && m_destination && !m_destination->findTensor(key);
    };
    const std::string firstKey = lanes.front().inputKeys.front();
    std::vector<std::string> read;
    for (const Lane &lane : lanes)
        read.insert(read.end(), lane.inputKeys.begin(), lane.inputKeys.end());
    std::vector<std::string> expected;
    try {
        if (std::ranges::none_of(rule.steps, [](const CompiledStep &step) {
                return step.arity == Op::Arity::Split && !step.over.empty();
            })) {
            expected = rule.outputKeys(chain.scopeOf(lanes.front()), lanes.front().inputKeys);
            if (std::ranges::all_of(expected, isSkipped))
                return;
        }
        std::vector<Draft> drafts;
        for (Lane &lane : chain.run(std::move(lanes), expected)) {
            std::vector<std::string> keys =
                expected.empty() ? rule.outputKeys(chain.scopeOf(lane), lane.inputKeys) : expected;
            if (keys.size() != lane.flows.size())
                throw Error(fmt::format("the ops give {} for {}", counted(std::ssize(lane.flows), "tensor"),
                                        counted(std::ssize(keys), "key")));
            if (drafts.empty())
                drafts.reserve(keys.size());
            for (std::size_t i = 0; i < keys.size(); ++i) {
                m_scope.throwIfStopped();
                std::vector<std::string> sources =
                    readsSource ? lane.flows[i].originKeys() : std::vector<std::string>();
                drafts.push_back({std::move(keys[i]), originOf(*rule.rule), rule.index,
                                  std::move(lane.flows[i]), std::move(sources)});
            }
        }
        // A skipped copy loses nothing, and a tensor with no output at all is listed as unused.
        const bool keepsSome = !std::ranges::all_of(drafts, isSkipped, &Draft::key);
        for (Draft &draft : drafts) {
            m_scope.throwIfStopped();
            if (!isSkipped(draft.key)) {
                add(std::move(draft));
            } else if (keepsSome && draft.flow.passedThrough(
                                        [](const Application &step) { return step.outputCount > 1; })) {
                m_mapping.tell({Severity::Problem,
                                "unused",
                                "the target has no such tensor, so this part of a split would be lost",
                                draft.key,
                                {},
                                rule.index,
                                rule.rule->line});
            }
        }
    } catch (const Error &error) {
        report(rule, firstKey, error);
        // So that the failure is not reported again as an unfilled target.
        std::erase_if(expected, isSkipped);
        for (const std::string &key : expected)
            add({key,
                 originOf(*rule.rule),
                 rule.index,
                 {nullptr, firstKey},
                 readsSource ? read : std::vector<std::string>()});
        if (!expected.empty())
            m_mapping.diagnostics.back().key = expected.front();
    }
}

void Mapper::add(Draft draft)
{
    m_draftKeys.add(draft.key, m_mapping.drafts.size(), m_mapping.drafts, &Draft::key);
    m_mapping.drafts.push_back(std::move(draft));
}

bool Mapper::isWritten(std::string_view key) const
{
    return m_draftKeys.find(key, m_mapping.drafts, &Draft::key) ||
           (!m_valueKeys.empty() && m_valueKeys.contains(std::string(key)));
}

void Mapper::reportHalfMatches()
{
    std::map<int, std::vector<const HalfMatch *>> byRule;
    for (const HalfMatch &half : m_halfMatches) {
        // A later rule that names the key is its fallback. A rule for the rest is none, but a target then
        // shows whether the key has a place.
        if (!m_taken.contains(half.item) ||
            (!m_destination && m_takersOfTheRest.contains(lastRuleOf(half.item))))
            byRule[half.rule].push_back(&half);
    }
    for (const auto &[index, halves] : byRule) {
        const std::string key(m_origin.keyOf(*halves[0]->item));
        Diagnostic problem = ruleProblem(
            m_recipe, index, "incomplete",
            fmt::format(
                "leaves {} alone, because {} is absent or taken by an earlier rule{}; if that is meant, "
                "mark the rule `optional: true`",
                key, halves[0]->partner,
                halves.size() > 1 ? fmt::format(", and likewise {} more", halves.size() - 1) : ""));
        problem.sourceKey = key;
        m_mapping.diagnostics.push_back(std::move(problem));
        m_mapping.excused.insert(index);
    }
}

void Mapper::settleUnmatched(Recipe::Unmatched unmatched)
{
    reportHalfMatches();
    for (const auto &[key, item] : m_mapping.values) {
        if (!m_destination || !m_destination->findTensor(key))
            m_valueKeys.insert(key);
    }
    std::unordered_set<std::string> read;
    for (const Draft &draft : m_mapping.drafts) {
        m_scope.throwIfStopped();
        if (m_recipe.rules[draft.rule].also)
            read.insert(draft.sources.begin(), draft.sources.end());
    }
    for (const Item *item : m_origin.items()) {
        m_scope.throwIfStopped();
        if (m_taken.contains(item))
            continue;
        const std::string key(m_origin.keyOf(*item));
        if (unmatched == Recipe::Unmatched::Drop) {
            m_mapping.dropped.insert(item);
            m_mapping.swept.insert(item);
        } else if (!item->isTensor()) {
            if (!isWritten(key))
                m_mapping.values.emplace_back(key, item);
        } else if (unmatched == Recipe::Unmatched::Error) {
            if (!read.contains(key)) {
                m_mapping.diagnostics.push_back(
                    {Severity::Problem,
                     "unmatched",
                     key + ": no rule takes it, and the recipe says `unmatched: error`",
                     {},
                     key});
            }
        } else if (!isWritten(key) && (!m_destination || m_destination->findTensor(key))) {
            add({key, Origin::Copied, -1, {item->tensor(), key}, {key}});
        }
    }
}

} // namespace tensorgraft
