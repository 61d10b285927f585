#include "core/merge/rules.h"

#include "core/base/text.h"
#include "core/merge/weight_ops.h"
#include "core/recipe/format_recipe.h"

#include <fmt/core.h>

namespace tensorgraft::merging {
namespace {

using Weights = std::vector<const MadeWeight *>;
using Source = MergedWeight::Source;

constexpr std::string_view listName = "list";

/// How many weights are made of each of the members'.
class Uses {
public:
    Uses(const std::vector<MadeWeight> &weights, const Members &members) : m_members(members)
    {
        for (const Member &member : members)
            m_counts.emplace_back(member.weights.size());
        for (const MadeWeight &made : weights) {
            for (const Source &from : made.weight->from)
                ++m_counts[from.member - members.data()][from.weight - from.member->weights.data()];
        }
    }

    const std::vector<int> &of(const Member &member) const { return m_counts[&member - m_members.data()]; }
    int of(const Member &member, const config::Weight &weight) const
    {
        return of(member)[&weight - member.weights.data()];
    }

    bool sharesAKey(const MadeWeight &made) const
    {
        return std::ranges::any_of(made.weight->from,
                                   [&](const Source &from) { return of(*from.member, *from.weight) > 1; });
    }

private:
    const Members &m_members;
    std::vector<std::vector<int>> m_counts;
};

Rule ruleForOne(const MadeWeight &made, const Uses &uses)
{
    Rule rule{.to = {escapePlaceholders(made.weight->to)}, .ops = *made.ops, .also = uses.sharesAKey(made)};
    for (const Source &from : made.weight->from)
        rule.from.push_back(escapePlaceholders(from.member->keyInRecipe(from.weight->key)));
    std::ranges::transform(made.tiedKeys, std::back_inserter(rule.to), escapePlaceholders);
    return rule;
}

/// Of its layer, in the first model.
std::int64_t numberOf(const MergedWeight &weight)
{
    return weight.from[0].layer.number;
}

std::string shifted(std::int64_t by)
{
    return by == 0 ? "i" : fmt::format("i {} {}", by < 0 ? '-' : '+', std::abs(by));
}

/// A rule with `<i>` for the number in the first model, and `<k>` for the rest of the key.
Rule patternOf(const MergedWeight &weight)
{
    const std::int64_t first = numberOf(weight);
    Rule rule;
    for (const auto &[member, stored, key] : weight.from)
        rule.from.push_back(fmt::format("{}<{}>{}<k...>", escapePlaceholders(member->keyInRecipe(key.start)),
                                        key.number == first ? "i:int" : shifted(key.number - first),
                                        key.rest[0]));
    rule.to = {fmt::format("{}<{}>{}<k>", escapePlaceholders(weight.layer.start),
                           shifted(weight.layer.number - first), weight.layer.rest[0])};
    return rule;
}

/// Whether the pattern of the first says the keys of all.
bool shareAPattern(const Weights &layers)
{
    const MergedWeight &first = *layers[0]->weight;
    const std::string_view rest = first.layer.rest;
    // A condition must be able to quote it, and a capture of digits would be a number there.
    if (rest.find_first_of("'\\<") != std::string::npos || printable(rest) != rest ||
        std::ranges::all_of(rest.substr(1), isDigit))
        return false;
    return std::ranges::all_of(layers, [&](const MadeWeight *made) {
        const MergedWeight &weight = *made->weight;
        const auto follows = [&, by = numberOf(weight) - numberOf(first)](const LayerKey &a,
                                                                          const LayerKey &b) {
            return a.rest == rest && a.start == b.start && a.number - b.number == by;
        };
        return follows(weight.layer, first.layer) &&
               std::ranges::equal(weight.from, first.from, follows, &Source::layer, &Source::layer);
    });
}

std::string inPython(const Value &value)
{
    if (value.isText())
        return '\'' + value.asText() + '\'';
    if (!value.isList())
        return value.isNull()   ? "None"
               : value.isBool() ? (value.asBool() ? "True" : "False")
                                : formatYaml(value);
    std::vector<std::string> items;
    for (const Value &item : value.asList())
        items.push_back(inPython(item));
    return '[' + joinText(items, ", ") + ']';
}

/// Keeps long lists out of the rules, whose expressions are limited.
class Lists {
public:
    explicit Lists(std::vector<Setting> &lets) : m_lets(lets) {}

    std::string expressionFor(const Value &list)
    {
        constexpr std::size_t longestInRule = 300;
        std::string text = inPython(list);
        if (text.size() <= longestInRule)
            return text;
        const auto [named, isNew] = m_names.try_emplace(text, fmt::format("{}{}", listName, m_names.size()));
        if (isNew)
            m_lets.push_back({named->second, list});
        return named->second;
    }

private:
    std::vector<Setting> &m_lets;
    std::map<std::string, std::string> m_names;
};

/// The ops of one weight in successive layers, each after the layer's number.
using LayerOps = std::vector<std::pair<std::int64_t, const Ops *>>;

/// With a table for each argument that varies. Empty when they differ in more.
std::optional<Ops> opsAcross(const LayerOps &layers, Lists &lists)
{
    const auto &[first, firstOps] = layers.front();
    const auto isAlike = [](const OpStep &a, const OpStep &b) {
        return a.name == b.name && (a.name == "merge" || a.name == "scale"
                                        ? std::ranges::equal(a.arguments.asMap(), b.arguments.asMap(), {},
                                                             &Field::name, &Field::name)
                                        : a.arguments == b.arguments);
    };
    Ops ops = *firstOps;
    for (const auto &[number, own] : layers) {
        if (!std::ranges::equal(ops, *own, isAlike))
            return std::nullopt;
    }
    for (std::size_t step = 0; step < ops.size(); ++step) {
        for (const Field &field : (*firstOps)[step].arguments.asMap()) {
            Value::List table(layers.back().first - first + 1, field.value);
            for (const auto &[number, own] : layers)
                table[number - first] = (*own)[step].arguments.at(field.name);
            if (std::ranges::count(table, field.value) != std::ssize(table))
                ops[step].arguments.set(field.name,
                                        fmt::format("<{}[{}]>", lists.expressionFor(table), shifted(-first)));
        }
    }
    return ops;
}

/// For the weights of one list of layers in one slice. Those that are treated alike share a rule.
void addLayerRules(const Weights &weights, bool isWholeList, const Uses &uses, Lists &lists,
                   std::vector<Rule> &rules)
{
    std::unordered_map<std::string_view, Weights> byRest;
    std::int64_t lowest = INT64_MAX;
    std::int64_t highest = 0;
    for (const MadeWeight *made : weights) {
        byRest[made->weight->from[0].layer.rest].push_back(made);
        lowest = std::min(lowest, numberOf(*made->weight));
        highest = std::max(highest, numberOf(*made->weight));
    }
    struct Shared {
        Rule rule;
        std::vector<std::string> ends;
    };
    std::map<std::string, Shared> byText;
    std::map<LayerOps, std::optional<Ops>> known;
    bool hasSingles = false;
    for (auto &[rest, layers] : std::map<std::string_view, Weights>(byRest.begin(), byRest.end())) {
        std::ranges::sort(layers, {}, [](const MadeWeight *made) { return made->weight->layer.number; });
        LayerOps each;
        for (const MadeWeight *made : layers)
            each.emplace_back(numberOf(*made->weight), made->ops);
        const bool hasPattern = shareAPattern(layers);
        if (hasPattern && !known.contains(each))
            known.emplace(each, opsAcross(each, lists));
        const std::optional<Ops> ops = hasPattern ? known.at(each) : std::nullopt;
        if (!ops) {
            for (const MadeWeight *made : layers)
                rules.push_back(ruleForOne(*made, uses));
            hasSingles = true;
            continue;
        }
        Rule rule = patternOf(*layers[0]->weight);
        rule.ops = *ops;
        rule.also = std::ranges::any_of(layers, [&](const MadeWeight *one) { return uses.sharesAKey(*one); });
        byText.try_emplace(formatRule(rule), Shared{rule}).first->second.ends.emplace_back(rest.substr(1));
    }
    for (auto &[text, shared] : byText) {
        std::vector<std::string> conditions;
        if (!isWholeList)
            conditions.push_back(fmt::format("i >= {} and i <= {}", lowest, highest));
        if (hasSingles || byText.size() > 1)
            conditions.push_back("k in " + lists.expressionFor(Value::listOf(shared.ends)));
        shared.rule.when = joinText(conditions, " and ");
        rules.push_back(std::move(shared.rule));
    }
}

/// Drops the layers of which no weight is used, and returns the keys of the other unused weights.
std::vector<std::string> dropIdleLayers(const Member &member, const Uses &uses, Lists &lists,
                                        std::vector<Rule> &rules)
{
    if (std::ranges::count(uses.of(member), 0) == 0)
        return {};
    // By the start of a list, whether any weight of each layer is used.
    std::map<std::string_view, std::map<std::int64_t, bool>> layers;
    const auto isUsed = [&](const config::Weight &weight) { return uses.of(member, weight) > 0; };
    for (const config::Weight &weight : member.weights) {
        if (const auto layer = member.layerOf(weight);
            layer && layer->second.start.ends_with(layer->second.rest[0]))
            layers[layer->second.start][layer->second.number] |= isUsed(weight);
    }
    for (const auto &[start, numbers] : layers) {
        Value::List idle;
        for (const auto &[number, used] : numbers) {
            if (!used)
                idle.emplace_back(number);
        }
        if (!idle.empty())
            rules.push_back({.kind = Rule::Kind::Drop,
                             .from = {escapePlaceholders(member.keyInRecipe(start)) + "<i:int>" +
                                      start.back() + "<k...>"},
                             .when = "i in " + lists.expressionFor(idle)});
    }
    std::vector<std::string> others;
    for (const config::Weight &weight : member.weights) {
        const auto layer = member.layerOf(weight);
        const bool isInIdleLayer = layer && layer->second.start.ends_with(layer->second.rest[0]) &&
                                   !layers[layer->second.start][layer->second.number];
        if (!isUsed(weight) && !isInIdleLayer)
            others.push_back(member.keyInRecipe(weight.key));
    }
    return others;
}

void addDrops(const Member &member, const Uses &uses, Lists &lists, std::vector<Rule> &rules)
{
    std::vector<std::string> others = dropIdleLayers(member, uses, lists, rules);
    for (const std::string &key : member.values)
        others.push_back(member.keyInRecipe(key));
    constexpr std::size_t mostInRule = 1000;
    for (std::size_t at = 0; at < others.size(); ++at) {
        if (at % mostInRule == 0)
            rules.push_back({.kind = Rule::Kind::Drop});
        rules.back().from.push_back(escapePlaceholders(others[at]));
    }
}

} // namespace

bool namesListOfRules(std::string_view let)
{
    return let.starts_with(listName) && parseInteger(let.substr(listName.size()));
}

void addRules(const std::vector<MergedWeight> &weights, const MergeConfig &config, const Members &members,
              Recipe &recipe, Diagnostics &diagnostics)
{
    const WeightOps ops(weights, config, diagnostics);
    const Uses uses(ops.weights(), members);
    std::map<std::tuple<std::size_t, const Member *, std::string_view>, Weights> lists;
    const auto listOf = [&](const MergedWeight &weight) -> Weights & {
        return lists[{weight.slice, weight.from[0].member, weight.from[0].layer.start}];
    };
    // Each weight outside the layers, and the first of each list.
    Weights leaders;
    for (const MadeWeight &made : ops.weights()) {
        Weights *list = made.weight->isInLayer() ? &listOf(*made.weight) : nullptr;
        if (!list || list->empty())
            leaders.push_back(&made);
        if (list)
            list->push_back(&made);
    }
    Lists longLists(recipe.lets);
    std::vector<Rule> &rules = recipe.rules;
    for (const MadeWeight *made : leaders) {
        if (made->weight->isInLayer())
            addLayerRules(listOf(*made->weight), !config.isSliced, uses, longLists, rules);
        else
            rules.push_back(ruleForOne(*made, uses));
    }
    for (const Member &member : members)
        addDrops(member, uses, longLists, rules);
}

} // namespace tensorgraft::merging
