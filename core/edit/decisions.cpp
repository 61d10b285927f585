#include "core/edit/decisions.h"

#include "core/match/evidence/doubt.h"
#include "core/recipe/edit_recipe.h"
#include "core/recipe/format_recipe.h"

#include <algorithm>
#include <set>

namespace tensorgraft {

std::string identityOf(Rule rule)
{
    rule.comment.clear();
    rule.doubt.clear();
    return formatRule(rule);
}

Recipe acceptRules(const Recipe &recipe, std::vector<Rule> rules, OnDoubt onDoubt)
{
    std::set<std::string> present;
    for (const Rule &rule : recipe.rules)
        present.insert(identityOf(rule));
    std::erase_if(rules, [&](const Rule &rule) { return present.contains(identityOf(rule)); });
    if (onDoubt == OnDoubt::Settle)
        std::ranges::transform(rules, rules.begin(), settled);
    return insertRules(recipe, recipe.rules.size(), rules);
}

Recipe allowKind(const Recipe &recipe, const std::string &kind)
{
    std::vector<std::string> kinds = recipe.allow;
    std::erase(kinds, kind);
    kinds.push_back(kind);
    return setField(recipe, {"allow"}, Value::listOf(kinds));
}

} // namespace tensorgraft
