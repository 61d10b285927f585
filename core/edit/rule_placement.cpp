#include "core/edit/rule_placement.h"

#include "core/base/text.h"
#include "core/recipe/edit_recipe.h"
#include "core/recipe/format_recipe.h"

#include <unordered_set>
#include <utility>

namespace tensorgraft {
namespace {

constexpr std::string_view captureNames = "ijklmn";

/// "blocks.3.attn" gives "blocks.<i>.attn" and {"3"}.
struct Layered {
    std::string pattern;
    std::vector<std::string> numbers;

    explicit Layered(const std::string &key)
    {
        for (std::size_t start = 0; start < key.size();) {
            const std::size_t end = std::min(key.find_first_of("./", start), key.size());
            const std::string segment = key.substr(start, end - start);
            const bool isNumber = !segment.empty() &&
                                  segment.find_first_not_of("0123456789") == std::string::npos &&
                                  numbers.size() < captureNames.size();
            pattern += isNumber ? std::string{'<', captureNames[numbers.size()], '>'} : segment;
            pattern += key.substr(end, 1);
            if (isNumber)
                numbers.push_back(segment);
            start = end + 1;
        }
    }
};

struct Pattern {
    std::string from;
    std::vector<std::string> to;
};

void addGroupPatterns(std::vector<Pattern> &patterns, const Pattern &whole)
{
    for (std::size_t cut = 0; cut < whole.from.size();) {
        const std::string rest = whole.from.substr(cut);
        Pattern pattern{whole.from.substr(0, cut) + "<rest...>"};
        for (const std::string &to : whole.to) {
            if (to.ends_with(rest))
                pattern.to.push_back(to.substr(0, to.size() - rest.size()) + "<rest>");
        }
        if (pattern.to.size() == whole.to.size())
            patterns.push_back(std::move(pattern));
        cut = std::min(whole.from.find_first_of("./", cut), whole.from.size()) + 1;
    }
}

/// The patterns that a plain link is an instance of.
std::vector<Pattern> patternsFor(const Pattern &plain)
{
    std::vector<Pattern> patterns;
    addGroupPatterns(patterns, plain);
    const Layered from(plain.from);
    if (from.numbers.empty())
        return patterns;
    Pattern layered{from.pattern};
    for (const std::string &key : plain.to) {
        const Layered to(key);
        if (to.numbers != from.numbers)
            return patterns;
        layered.to.push_back(to.pattern);
    }
    const auto known = static_cast<std::ptrdiff_t>(patterns.size());
    addGroupPatterns(patterns, layered);
    patterns.erase(
        std::remove_if(patterns.begin() + known, patterns.end(),
                       [](const Pattern &pattern) { return pattern.from.find("<i>") == std::string::npos; }),
        patterns.end());
    patterns.push_back(layered);
    return patterns;
}

std::string identityOf(const Pattern &pattern, const Rule &rule)
{
    std::string identity = pattern.from + '\n' + joinText(pattern.to, "\n");
    for (const OpStep &step : rule.ops)
        identity += '\n' + formatOp(step) + step.when;
    return identity + static_cast<char>(rule.kind);
}

std::vector<Pattern> patternsFor(const Rule &rule)
{
    return rule.from.size() == 1 && !rule.also ? patternsFor(Pattern{rule.from.front(), rule.to})
                                               : std::vector<Pattern>();
}

} // namespace

Plan planWith(PlanRequest request, Recipe recipe)
{
    request.recipe = std::move(recipe);
    return makePlan(request);
}

Recipe placeRules(const PlanRequest &request, const std::vector<Rule> &rules, const Plan *known)
{
    const Recipe &recipe = request.recipe;
    std::size_t position = recipe.rules.size();
    std::vector<std::size_t> superseded;
    if (!recipe.rules.empty()) {
        const auto before = known ? known->matchCounts : makePlan(request).matchCounts;
        const Plan after = planWith(request, insertRules(recipe, 0, rules));
        const auto nowStops = [&](std::size_t index) {
            return std::ranges::any_of(after.diagnostics, [&](const Diagnostic &one) {
                return one.kind == "no_match" && std::cmp_equal(one.rule, rules.size() + index);
            });
        };
        for (std::size_t index = 0; index < before.size(); ++index) {
            const std::int64_t left = after.matchCounts[rules.size() + index];
            // `keep` and `init` yield wherever they stand.
            const Rule::Kind kind = recipe.rules[index].kind;
            const bool yields = (kind == Rule::Kind::Keep || kind == Rule::Kind::Init) &&
                                rules.front().kind == Rule::Kind::Move;
            if (left < before[index] && !yields)
                position = std::min(position, index);
            if (left == 0 && before[index] > 0 && (!yields || nowStops(index)))
                superseded.push_back(index);
        }
    }
    if (rules.size() == 1 && superseded == std::vector{position})
        return replaceRule(recipe, position, rules.front());
    position -= std::ranges::count_if(superseded, [&](std::size_t index) { return index < position; });
    return insertRules(removeRules(recipe, superseded), position, rules);
}

std::vector<Rule> generalised(const std::vector<Rule> &rules, const std::vector<std::string_view> &keys)
{
    std::unordered_map<std::string, int> matched;
    for (const std::string_view key : keys) {
        for (const Pattern &pattern : patternsFor(Pattern{escapePlaceholders(key)}))
            ++matched[pattern.from];
    }
    std::unordered_map<std::string, int> wanted;
    for (const Rule &rule : rules) {
        for (const Pattern &pattern : patternsFor(rule))
            ++wanted[identityOf(pattern, rule)];
    }

    std::vector<Rule> result;
    std::unordered_set<std::string> written;
    for (Rule rule : rules) {
        const std::vector<Pattern> patterns = patternsFor(rule);
        const auto reach = [&](const Pattern &pattern) {
            const int count = wanted[identityOf(pattern, rule)];
            return count == matched[pattern.from] ? count : 0;
        };
        const auto covered = std::ranges::max_element(patterns, {}, reach);
        if (covered != patterns.end() && reach(*covered) > 1) {
            if (!written.insert(covered->from).second)
                continue;
            rule.from = {covered->from};
            rule.to = covered->to;
        }
        if (rule.kind != Rule::Kind::Move && !result.empty() && result.back().kind == rule.kind)
            result.back().from.insert(result.back().from.end(), rule.from.begin(), rule.from.end());
        else
            result.push_back(std::move(rule));
    }
    return result;
}

} // namespace tensorgraft
