#include "core/plan/mapping.h"

#include "core/base/text.h"
#include "core/recipe/template.h"
#include "core/tensor/stored.h"

#include <fmt/core.h>

#include <utility>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;
using Origin = PlannedTensor::Origin;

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

void Mapping::tell(Severity severity, int rule, int line, const std::string &key, const std::string &message)
{
    Told &told = m_told.try_emplace({line, message}, Told{{severity, "op", message, key, {}, rule, line}})
                     .first->second;
    if (!key.empty())
        told.keys.push_back(key);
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
               const Rooted *destination)
    : m_recipe(recipe), m_scope(scope), m_origin(origin), m_destination(destination), m_taken(origin),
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
    return {rule, m_scope, m_recipe.seed,
            [this, &rule](Severity severity, const std::string &key, const std::string &message, int line) {
                m_mapping.tell(severity, rule.index, line, key, message);
            }};
}

std::vector<std::pair<const Item *, Bindings>> Mapper::candidates(const CompiledRule &rule,
                                                                  const Rooted &side)
{
    std::vector<std::pair<const Item *, Bindings>> found;
    ItemSet seen(side);
    const auto consider = [&](const Item *item, const Pattern &pattern) {
        if (!item || (&side == &m_origin && m_taken.contains(item)))
            return;
        try {
            std::optional<Bindings> bindings = pattern.match(side.keyOf(*item));
            if (bindings && (!rule.solve || rule.solve(*bindings)) &&
                (rule.patterns.size() == 1 || seen.insert(item)))
                found.emplace_back(item, std::move(*bindings));
        } catch (const Error &error) {
            report(rule, std::string(side.keyOf(*item)), error);
        }
    };
    for (const Pattern &pattern : rule.patterns) {
        if (const std::optional<std::string> key = pattern.asKey()) {
            consider(side.find(*key), pattern);
            continue;
        }
        for (const Item *item : side.items())
            consider(item, pattern);
    }
    return found;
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
    if (!rule.rule->optional)
        m_halfMatches.push_back({&lead, rule.rule, rule.index, absent});
    return std::nullopt;
}

void Mapper::noteLeadless(const CompiledRule &rule, const ItemSet &matched)
{
    if (rule.partners.empty() || rule.rule->optional || rule.reversed)
        return;
    CompiledRule byPartner = rule;
    byPartner.patterns = rule.partners;
    for (const auto &[item, bindings] : candidates(byPartner, m_origin)) {
        if (matched.contains(item) || bindings.size() != rule.patterns[0].captureNames().size())
            continue;
        const std::string key = evaluate(rule.inputs[rule.lead], MatchScope(m_scope, bindings)).asText();
        if (const Item *lead = m_origin.find(key); !lead || m_taken.contains(lead))
            m_halfMatches.push_back({item, rule.rule, rule.index, key});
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
    std::vector<std::vector<Lane>> groups;
    std::map<Bindings, std::size_t> groupPositions;
    ItemSet isMatched(m_origin);
    std::vector<const Item *> matched;
    const auto noteMatched = [&](const Item *item) {
        if (isMatched.insert(item))
            matched.push_back(item);
    };
    for (auto &[item, bindings] : candidates(rule, m_origin)) {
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
                Bindings group = groupOf(rule, match->lane.bindings);
                const std::size_t position =
                    group.size() == match->lane.bindings.size()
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
    noteLeadless(rule, isMatched);
    const auto tensors = std::ranges::count_if(matched, &Item::isTensor);
    m_mapping.matchCounts[rule.index] += tensors > 0 ? tensors : std::ssize(matched);
    // Only now, so that one tensor can be the partner in many matches of this rule.
    if (!rule.rule->also || rule.reversed) {
        for (const Item *item : matched)
            m_taken.insert(item);
    }
    if (drops)
        m_mapping.dropped.insert(matched.begin(), matched.end());
    for (std::vector<Lane> &group : groups)
        makeOutputs(rule, std::move(group));
}

void Mapper::makeOutputs(const CompiledRule &rule, std::vector<Lane> lanes)
{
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
        for (Lane &lane : chain.run(std::move(lanes))) {
            const std::vector<std::string> keys =
                expected.empty() ? rule.outputKeys(chain.scopeOf(lane), lane.inputKeys) : expected;
            if (keys.size() != lane.flows.size())
                throw Error(fmt::format("the ops give {} for {}", counted(std::ssize(lane.flows), "tensor"),
                                        counted(std::ssize(keys), "key")));
            if (drafts.empty())
                drafts.reserve(keys.size());
            for (std::size_t i = 0; i < keys.size(); ++i) {
                std::vector<std::string> sources =
                    readsSource ? lane.flows[i].originKeys() : std::vector<std::string>();
                drafts.push_back({keys[i], originOf(*rule.rule), rule.index, std::move(lane.flows[i]),
                                  std::move(sources)});
            }
        }
        for (Draft &draft : drafts) {
            if (!isSkipped(draft.key))
                add(std::move(draft));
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

bool Mapper::isWritten(const std::string &key) const
{
    return m_draftKeys.find(key, m_mapping.drafts, &Draft::key) || m_valueKeys.contains(key);
}

void Mapper::reportHalfMatches()
{
    std::map<int, std::vector<const HalfMatch *>> byRule;
    for (const HalfMatch &half : m_halfMatches) {
        if (!m_taken.contains(half.item))
            byRule[half.index].push_back(&half);
    }
    for (const auto &[index, halves] : byRule) {
        const std::string key(m_origin.keyOf(*halves[0]->item));
        m_mapping.diagnostics.push_back(
            {Severity::Warning,
             "incomplete",
             fmt::format("the rule leaves {} alone, because {} is absent or taken by an earlier rule{}", key,
                         halves[0]->partner,
                         halves.size() > 1 ? fmt::format("; likewise {} more", halves.size() - 1) : ""),
             {},
             key,
             index,
             halves[0]->rule->line});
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
        if (m_recipe.rules[draft.rule].also)
            read.insert(draft.sources.begin(), draft.sources.end());
    }
    for (const Item *item : m_origin.items()) {
        if (m_taken.contains(item))
            continue;
        const std::string key(m_origin.keyOf(*item));
        if (unmatched == Recipe::Unmatched::Drop) {
            m_mapping.dropped.insert(item);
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

void Mapper::fillTies()
{
    if (!m_destination)
        return;
    std::unordered_map<const Tensor *, std::size_t> filled;
    filled.reserve(m_mapping.drafts.size());
    for (std::size_t i = 0; i < m_mapping.drafts.size(); ++i)
        filled.try_emplace(m_destination->findTensor(m_mapping.drafts[i].key).get(), i);
    for (const Item *item : m_destination->items()) {
        const auto twin = item->isTensor() ? filled.find(item->tensor().get()) : filled.end();
        const std::string key(m_destination->keyOf(*item));
        if (twin == filled.end() || isWritten(key))
            continue;
        Draft draft = m_mapping.drafts[twin->second];
        m_mapping.diagnostics.push_back(
            {Severity::Note, "tied",
             fmt::format("{}: filled from {}, to which the target ties it", key, draft.key), key});
        draft.key = key;
        draft.origin = Origin::Tied;
        add(std::move(draft));
    }
}

void Mapper::fill(const CompiledRule &rule)
{
    std::vector<Lane> lanes;
    try {
        if (!rule.rule->shape.isNull()) {
            const Shape shape = evaluate(parseValueTemplate(rule.rule->shape), m_scope).asIntegers();
            for (const Pattern &pattern : rule.patterns) {
                const std::string key = pattern.asKey().value_or("");
                lanes.push_back(
                    {{},
                     {key},
                     {{shapeOnlyTensor(DType::Float32, shape, "it has a shape and no values"), key}}});
            }
        } else if (m_destination) {
            for (auto &[item, bindings] : candidates(rule, *m_destination)) {
                const std::string key(m_destination->keyOf(*item));
                if (item->isTensor())
                    lanes.push_back({std::move(bindings), {key}, {{item->tensor(), key}}});
            }
        }
    } catch (const Error &error) {
        report(rule, {}, error);
    }
    for (const Lane &lane : lanes) {
        try {
            if (isWritten(lane.inputKeys[0]) || !holds(rule, lane))
                continue;
            ++m_mapping.matchCounts[rule.index];
            makeOutputs(rule, {lane});
        } catch (const Error &error) {
            report(rule, lane.inputKeys[0], error);
        }
    }
}

} // namespace tensorgraft
