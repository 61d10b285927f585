#include "core/base/text.h"
#include "core/merge/merged_weight.h"
#include "core/recipe/format_recipe.h"

#include <fmt/core.h>

#include <set>

namespace tensorgraft::merging {
namespace {

using Weights = std::vector<const MergedWeight *>;
/// How many weights are made of each key.
using Uses = std::unordered_map<std::string, int>;

std::vector<std::string> escaped(std::vector<std::string> keys)
{
    std::ranges::transform(keys, keys.begin(), escapePlaceholders);
    return keys;
}

bool sharesAKey(const MergedWeight &weight, const Uses &uses)
{
    return std::ranges::any_of(weight.from, [&](const std::string &key) { return uses.at(key) > 1; });
}

Rule ruleForOne(const MergedWeight &weight, const Uses &uses)
{
    return {.from = escaped(weight.from),
            .to = escaped(weight.to),
            .ops = weight.ops,
            .also = sharesAKey(weight, uses)};
}

std::string shifted(std::int64_t by)
{
    return by == 0 ? "i" : fmt::format("i {} {}", by < 0 ? '-' : '+', std::abs(by));
}

/// A rule with `<i>` for the number in the first model, and `<k>` for the rest of the key.
Rule patternOf(const MergedWeight::InLayer &layer)
{
    const std::int64_t first = layer.from[0].number;
    Rule rule;
    for (const LayerKey &key : layer.from)
        rule.from.push_back(fmt::format("{}<{}>{}<k...>", escapePlaceholders(key.start),
                                        key.number == first ? "i:int" : shifted(key.number - first),
                                        key.rest[0]));
    rule.to = {fmt::format("{}<{}>{}<k>", escapePlaceholders(layer.to.start),
                           shifted(layer.to.number - first), layer.to.rest[0])};
    return rule;
}

bool fitsPattern(const MergedWeight::InLayer &layer)
{
    const std::string &rest = layer.to.rest;
    // A condition must be able to quote it, and a capture of digits would be a number there.
    return std::ranges::count(layer.from, rest, &LayerKey::rest) == std::ssize(layer.from) &&
           rest.find_first_of("'\\<") == std::string::npos && printable(rest) == rest &&
           !std::ranges::all_of(rest.substr(1), isDigit);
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
        const auto [named, isNew] = m_names.try_emplace(text, fmt::format("list{}", m_names.size()));
        if (isNew)
            m_lets.push_back({named->second, list});
        return named->second;
    }

private:
    std::vector<Setting> &m_lets;
    std::map<std::string, std::string> m_names;
};

/// The ops of one weight in successive layers, with a table for each argument that varies. Empty when they
/// differ in more.
std::optional<std::vector<OpStep>> opsAcross(const Weights &layers, Lists &lists)
{
    std::vector<OpStep> ops = layers[0]->ops;
    const std::int64_t first = layers[0]->layer->from[0].number;
    const auto isAlike = [](const OpStep &a, const OpStep &b) {
        return a.name == b.name && (a.name == "merge" || a.name == "scale"
                                        ? std::ranges::equal(a.arguments.asMap(), b.arguments.asMap(), {},
                                                             &Field::name, &Field::name)
                                        : a.arguments == b.arguments);
    };
    const Rule pattern = patternOf(*layers[0]->layer);
    for (const MergedWeight *weight : layers) {
        if (!fitsPattern(*weight->layer) || !std::ranges::equal(ops, weight->ops, isAlike) ||
            patternOf(*weight->layer).from != pattern.from || patternOf(*weight->layer).to != pattern.to)
            return std::nullopt;
    }
    for (std::size_t step = 0; step < ops.size(); ++step) {
        for (const Field &field : layers[0]->ops[step].arguments.asMap()) {
            Value::List table(layers.back()->layer->from[0].number - first + 1, field.value);
            for (const MergedWeight *weight : layers)
                table[weight->layer->from[0].number - first] = weight->ops[step].arguments.at(field.name);
            if (std::ranges::count(table, field.value) != std::ssize(table))
                ops[step].arguments.set(field.name,
                                        fmt::format("<{}[{}]>", lists.expressionFor(table), shifted(-first)));
        }
    }
    return ops;
}

/// For the weights of one list of layers in one slice. Those that are treated alike share a rule.
void addLayerRules(const Weights &weights, const Uses &uses, Lists &lists, std::vector<Rule> &rules)
{
    std::map<std::string, Weights> byRest;
    std::set<std::int64_t> numbers;
    for (const MergedWeight *weight : weights) {
        byRest[weight->layer->from[0].rest].push_back(weight);
        numbers.insert(weight->layer->from[0].number);
    }
    struct Shared {
        Rule rule;
        std::vector<std::string> ends;
    };
    std::map<std::string, Shared> byText;
    bool hasSingles = false;
    for (auto &[rest, layers] : byRest) {
        std::ranges::sort(layers, {}, [](const MergedWeight *weight) { return weight->layer->to.number; });
        const std::optional<std::vector<OpStep>> ops = opsAcross(layers, lists);
        if (!ops) {
            for (const MergedWeight *weight : layers)
                rules.push_back(ruleForOne(*weight, uses));
            hasSingles = true;
            continue;
        }
        Rule rule = patternOf(*layers[0]->layer);
        rule.ops = *ops;
        rule.also =
            std::ranges::any_of(layers, [&](const MergedWeight *one) { return sharesAKey(*one, uses); });
        byText.try_emplace(formatRule(rule), Shared{rule}).first->second.ends.push_back(rest.substr(1));
    }
    for (auto &[text, shared] : byText) {
        std::vector<std::string> conditions;
        if (!weights[0]->layer->isWhole)
            conditions.push_back(fmt::format("i >= {} and i <= {}", *numbers.begin(), *numbers.rbegin()));
        if (hasSingles || byText.size() > 1)
            conditions.push_back("k in " + lists.expressionFor(Value::listOf(shared.ends)));
        shared.rule.when = joinText(conditions, " and ");
        rules.push_back(std::move(shared.rule));
    }
}

void addDrops(const Member &member, const Uses &uses, Lists &lists, std::vector<Rule> &rules)
{
    // By the start of a list, whether any weight of each layer is used.
    std::map<std::string, std::map<std::int64_t, bool>> layers;
    const auto isUsed = [&](const config::Weight &weight) {
        return uses.contains(member.keyInRecipe(weight.key));
    };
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

void addRules(const std::vector<MergedWeight> &weights, const Members &members, Recipe &recipe)
{
    Uses uses;
    std::map<std::pair<std::size_t, std::string>, Weights> lists;
    for (const MergedWeight &weight : weights) {
        for (const std::string &key : weight.from)
            ++uses[key];
        if (weight.layer)
            lists[{weight.layer->slice, weight.layer->from[0].start}].push_back(&weight);
    }
    Lists longLists(recipe.lets);
    std::vector<Rule> &rules = recipe.rules;
    for (const MergedWeight &weight : weights) {
        if (!weight.layer)
            rules.push_back(ruleForOne(weight, uses));
        else if (const Weights &list = lists.at({weight.layer->slice, weight.layer->from[0].start});
                 list[0] == &weight)
            addLayerRules(list, uses, longLists, rules);
    }
    for (const Member &member : members)
        addDrops(member, uses, longLists, rules);
}

} // namespace tensorgraft::merging
