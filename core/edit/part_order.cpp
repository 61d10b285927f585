#include "core/edit/part_order.h"

#include "core/base/text.h"
#include "core/edit/link_edits.h"
#include "core/match/names/meaning.h"
#include "core/match/names/numbered_key.h"
#include "core/ops/op.h"
#include "core/recipe/edit_recipe.h"

#include <numeric>

namespace tensorgraft {
namespace {

using matching::hasWord;
using matching::vocabulary;
using matching::Words;

/// The words for parts, such as `query`, in the last segment that has any.
Words partWordsOf(std::string_view name)
{
    Words found;
    for (Words words : matching::meaningOfName(name, {}).bySegment) {
        std::erase_if(words, [](const std::string &word) { return !hasWord(vocabulary().parts, word); });
        found = words.empty() ? found : words;
    }
    return found;
}

/// The first part word of each name; empty unless each has its own.
Words rolesOf(const Words &names)
{
    for (const Words &gated : vocabulary().gated) {
        if (std::ranges::is_permutation(names, gated))
            return names == gated ? Words{"gate", "up"} : Words{"up", "gate"};
    }
    Words roles;
    for (const std::string &name : names) {
        const Words words = partWordsOf(name);
        if (words.empty() || hasWord(roles, words.front()))
            return {};
        roles.push_back(words.front());
    }
    return roles;
}

bool hasAll(const Words &list, const Words &roles)
{
    return !roles.empty() &&
           std::ranges::all_of(roles, [&](const auto &role) { return hasWord(list, role); });
}

bool takesParts(const Rule &rule, Op::Arity arity)
{
    return std::ranges::any_of(rule.ops,
                               [&](const OpStep &step) { return findOp(step.name).arity == arity; });
}

bool joinsParts(const Rule &rule)
{
    return rule.kind == Rule::Kind::Move && rule.from.size() > 1 && takesParts(rule, Op::Arity::Join);
}

/// The layers of the parts, where they end in one segment such as `weight`.
Words layersOf(Words parts)
{
    const std::string_view last = matching::lastSegment(parts.front());
    if (std::ranges::all_of(parts, [&](const auto &part) { return matching::lastSegment(part) == last; })) {
        for (std::string &part : parts)
            part = std::string(matching::parentOf(part));
    }
    return parts;
}

Rule reordered(Rule rule, const Permutation &order)
{
    const bool joins = joinsParts(rule);
    const bool moves = !std::ranges::is_sorted(order);
    // Without a `to`, a join has the name of its first part.
    if (joins && moves && rule.to.empty())
        throw Error("the rule has no `to`, so its first part names the result; change its text instead");
    (joins ? rule.from : rule.to) = inOrder(joins ? rule.from : rule.to, order);
    for (OpStep &step : rule.ops) {
        const Value *sizes = step.arguments.find("sizes");
        const bool isListed = sizes && sizes->isList() && sizes->asList().size() == order.size();
        if (moves && (step.when.find("part") != std::string::npos || (sizes && !isListed)))
            throw Error("the op " + step.name +
                        " depends on the places of the parts; change the rule's text instead");
        if (isListed)
            step.arguments.set("sizes", inOrder(sizes->asList(), order));
    }
    if (rule.doubt == unstatedOrder)
        rule.doubt.clear();
    return rule;
}

} // namespace

PartOrder usualOrderOf(const std::vector<std::string> &parts, std::string_view whole, const Rooted &file)
{
    PartOrder found{Permutation(parts.size()), std::string(unstatedOrder)};
    std::iota(found.order.begin(), found.order.end(), 0);
    const Words names = namesOfParts(parts);
    std::ranges::stable_sort(found.order, naturalLess,
                             [&](std::size_t i) -> std::string_view { return names[i]; });
    if (std::ranges::all_of(names, [](const std::string &name) { return parseInteger(name).has_value(); }))
        return {found.order};

    const Words roles = rolesOf(names);
    const auto sortAs = [&](const Words &list) {
        std::ranges::sort(found.order, {}, [&](std::size_t i) { return std::ranges::find(list, roles[i]); });
    };
    if (const Words stated = partWordsOf(whole); hasAll(stated, roles)) {
        sortAs(stated);
        return {found.order};
    }
    for (const Words &fusion : vocabulary().fusions) {
        if (hasAll(fusion, roles)) {
            sortAs(fusion);
            return found;
        }
    }
    if (file.checkpoint()->contents().orderHasMeaning && parts.size() <= 16) {
        std::vector<std::ptrdiff_t> positions;
        for (const std::string &part : parts) {
            const auto isPart = [&](const Item *item) { return isAtOrUnder(file.keyOf(*item), part); };
            positions.push_back(std::ranges::find_if(file.items(), isPart) - file.items().begin());
        }
        std::ranges::stable_sort(found.order, {}, [&](std::size_t i) { return positions[i]; });
    }
    return found;
}

bool isAlphabetical(const std::vector<std::string> &keys)
{
    return std::ranges::is_sorted(keys, naturalLess) || std::ranges::is_sorted(keys);
}

std::vector<std::string> namesOfParts(const std::vector<std::string> &keys)
{
    if (keys.size() < 2)
        return keys;
    std::string_view head = keys.front();
    for (const std::string &key : keys)
        head = {head.begin(), std::ranges::mismatch(head, key).in1};
    const std::size_t start = head.find_last_of("./") + 1;
    std::string_view tail = std::string_view(keys.front()).substr(start);
    for (const std::string &key : keys) {
        while (!std::string_view(key).substr(start).ends_with(tail))
            tail.remove_prefix(1);
    }
    tail.remove_prefix(std::min(tail.find_first_of("./"), tail.size()));
    Words names;
    for (const std::string &key : keys)
        names.push_back(key.substr(start, key.size() - start - tail.size()));
    return names;
}

std::vector<std::string> partsOf(const Rule &rule)
{
    return joinsParts(rule)                                           ? rule.from
           : rule.to.size() > 1 && takesParts(rule, Op::Arity::Split) ? rule.to
                                                                      : Words();
}

Recipe reorderParts(const Recipe &recipe, std::size_t rule, const Permutation &order)
{
    const Words parts = rule < recipe.rules.size() ? partsOf(recipe.rules[rule]) : Words();
    if (parts.empty() || parts.size() != order.size())
        throw Error("the rules changed meanwhile");
    const Words layers = layersOf(parts);
    Recipe changed = recipe;
    for (std::size_t index = 0; index < recipe.rules.size(); ++index) {
        const Rule &other = recipe.rules[index];
        const Words own = partsOf(other);
        if (!own.empty() && joinsParts(other) == joinsParts(recipe.rules[rule]) && layersOf(own) == layers)
            changed = replaceRule(changed, index, reordered(other, order));
    }
    return changed;
}

} // namespace tensorgraft
