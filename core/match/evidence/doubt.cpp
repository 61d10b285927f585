#include "core/match/evidence/doubt.h"

#include "core/base/text.h"
#include "core/recipe/format_recipe.h"

#include <algorithm>
#include <array>

namespace tensorgraft {
namespace {

using Texts = std::vector<std::string>;

Texts patternsFor(Texts keys)
{
    std::ranges::transform(keys, keys.begin(), escapePlaceholders);
    return keys;
}

std::string formatKeys(const Texts &keys)
{
    return formatYaml(keys.size() == 1 ? Value(keys.front()) : Value::listOf(keys));
}

std::string formatOps(const std::vector<OpStep> &ops)
{
    Texts steps;
    for (const OpStep &op : ops)
        steps.push_back(op.when.empty() ? formatOp(op) : "{" + formatOp(op) + ", when: " + op.when + "}");
    return "[" + joinText(steps, ", ") + "]";
}

} // namespace

Rule Alternative::appliedTo(const Rule &rule) const
{
    if (kind == Kind::Keys)
        return {.from = patternsFor(from), .to = patternsFor(to), .ops = ops};
    Rule other{.from = rule.from, .to = rule.to, .ops = ops, .when = rule.when, .also = rule.also};
    const bool fuses = rule.from.size() > 1;
    for (std::size_t place = 0; place < order.size(); ++place)
        (fuses ? other.from : other.to).at(place) = (fuses ? rule.from : rule.to).at(order[place]);
    return other;
}

std::string Alternative::describe(const Rule &rule) const
{
    const Rule other = appliedTo(rule);
    Texts fields;
    if (kind == Kind::Keys || other.from != rule.from)
        fields.push_back("from: " + formatKeys(other.from));
    if (kind == Kind::Keys || other.to != rule.to)
        fields.push_back("to: " + formatKeys(other.to));
    if (formatOps(ops) != formatOps(rule.ops) || (kind == Kind::Keys && !ops.empty()))
        fields.push_back("ops: " + formatOps(ops));
    return joinText(fields, ", ");
}

std::string_view kindName(Doubt::Kind kind)
{
    constexpr std::array names = {"rival",         "names",      "layer_order", "part_order", "layout",
                                  "element_order", "resampling", "tie",         "values",     "inherited",
                                  "dropped",       "untrained",  "unproved"};
    return names.at(static_cast<std::size_t>(kind));
}

std::string_view kindName(Alternative::Kind kind)
{
    constexpr std::array names = {"keys", "part_order", "ops"};
    return names.at(static_cast<std::size_t>(kind));
}

std::string describe(const Doubts &doubts)
{
    Texts texts;
    for (const Doubt &doubt : doubts) {
        // A bias may have a doubt of its own and inherit the same.
        if (std::ranges::count(texts, doubt.text) == 0)
            texts.push_back(doubt.text);
    }
    return joinText(texts, "; also, ");
}

Doubts inherited(const Doubts &doubts)
{
    Doubts own;
    for (const Doubt &doubt : doubts)
        own.push_back({Doubt::Kind::Inherited, doubt.text});
    return own;
}

Rule settled(Rule rule)
{
    if (!rule.doubt.empty())
        rule.comment = "Accepted, though " + rule.doubt + ".";
    rule.doubt.clear();
    return rule;
}

} // namespace tensorgraft
