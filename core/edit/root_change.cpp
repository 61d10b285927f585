#include "core/edit/root_change.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/edit/key_shift.h"
#include "core/edit/rule_placement.h"
#include "core/ops/op.h"
#include "core/recipe/edit_recipe.h"
#include "core/recipe/format_recipe.h"
#include "core/recipe/pattern.h"
#include "core/recipe/sequences.h"
#include "core/recipe/template.h"

#include <fmt/core.h>

#include <span>

namespace tensorgraft {
namespace {

using Origin = PlannedTensor::Origin;
using Reach = KeyShift::Reach;
using Texts = std::vector<std::string>;

/// Patching one rule reads the whole text again.
constexpr std::size_t mostRulesPatchedSingly = 64;

/// The `to` that gives the key that `pattern` matched.
std::string templateOf(std::string_view pattern)
{
    std::string text;
    for (const TextPiece &piece : splitPlaceholders(pattern)) {
        const std::string name =
            piece.text.substr(0, std::min(piece.text.find(':'), piece.text.rfind("...")));
        text += piece.isPlaceholder ? '<' + (isIdentifier(name) ? name : piece.text) + '>'
                                    : escapePlaceholders(piece.text);
    }
    return text;
}

bool keepsName(const Rule &rule)
{
    return rule.from.size() == 1 && rule.to.size() == 1 &&
           templateOf(rule.to.front()) == templateOf(rule.from.front());
}

std::string commentAbove(const Texts &lines, int line)
{
    Texts comment;
    for (int at = line - 2; at >= 0 && trimmed(lines[at]).starts_with('#'); --at)
        comment.emplace(comment.begin(), trimmed(trimmed(lines[at]).substr(1)));
    return joinText(comment, "\n");
}

/// The keys of each source and of the output move. Without a target, the output's follow the source's.
struct Shifts {
    KeyShift source;
    KeyShift output;
    /// Whether a name that stayed still does so by itself.
    bool areAlike = false;
};

class Rewriter {
public:
    Rewriter(const PlanRequest &request, const Plan &before, const Shifts &shifts, Reach reach)
        : m_request(request), m_before(before), m_shifts(shifts), m_reach(reach)
    {
    }

    /// `recipe` is the request's, with the new root.
    Recipe rewritten(Recipe recipe) const
    {
        const Value fields = parseYamlValue(recipe.text);
        for (const std::string name : {"let", "output"}) {
            const Value *section = fields.find(name);
            for (const Field &field : section && section->isMap() ? section->asMap() : Value::Map()) {
                if (const Value moved = value(field.value); toJson(moved) != toJson(field.value))
                    recipe = setField(recipe, {name, field.name}, moved);
            }
        }
        if (!recipe.requirements.empty()) {
            Value::List requirements = fields.at("require").asList();
            for (std::size_t i = 0; i < requirements.size(); ++i) {
                const Requirement &old = recipe.requirements[i];
                requirements[i].set("that", expression(old.condition));
                if (requirements[i].find("message"))
                    requirements[i].set("message", text(old.message));
            }
            recipe = setField(recipe, {"require"}, requirements);
        }
        recipe = withRules(std::move(recipe));
        return withoutIdleRules(insertRules(recipe, recipe.rules.size(), rulesForCopies()));
    }

private:
    std::string expression(std::string_view old) const
    {
        return m_shifts.output.expression(m_shifts.source.expression(old, false, m_reach), true, m_reach);
    }

    std::string text(const std::string &old) const
    {
        std::string result;
        bool isChanged = false;
        for (const TextPiece &piece : splitPlaceholders(old)) {
            const std::string moved = piece.isPlaceholder ? expression(piece.text) : piece.text;
            isChanged = isChanged || moved != piece.text;
            result += piece.isPlaceholder ? '<' + moved + '>' : escapePlaceholders(moved);
        }
        return isChanged ? result : old;
    }

    Value value(const Value &old) const
    {
        if (old.isText())
            return text(old.asText());
        if (old.isList()) {
            Value::List items = old.asList();
            for (Value &item : items)
                item = value(item);
            return items;
        }
        if (!old.isMap())
            return old;
        Value::Map fields = old.asMap();
        for (Field &field : fields)
            field.value = value(field.value);
        return fields;
    }

    /// Without those that lie outside the new root.
    Texts patterns(const Texts &old, const KeyShift &shift) const
    {
        Texts moved;
        for (const std::string &pattern : old) {
            if (const auto inside = shift.pattern(text(pattern)))
                moved.push_back(*inside);
        }
        return moved;
    }

    /// A table alone takes the keys that it changes, and names them as they are.
    static void spellOutTable(Rule &rule)
    {
        Texts entries;
        for (const auto &[old, replacement] : rule.rename)
            entries.push_back(toJson(old) + ": " + toJson(replacement));
        const std::string changes = fmt::format("replace(key, {{{}}}) != key", joinText(entries, ", "));
        rule.from = {"<key...>"};
        rule.when = rule.when.empty() ? changes : fmt::format("{} and ({})", changes, rule.when);
    }

    /// A table must not change the root that the keys now start with, so a last entry restores it.
    void shieldRoot(decltype(Rule::rename) &table) const
    {
        if (!table.empty() && !table.back().second.empty() && m_shifts.output.key(table.back().second) == "")
            table.pop_back();
        const std::string root = m_shifts.output.key("").value_or("");
        std::string renamed = root;
        for (const auto &[old, replacement] : table)
            replaceAll(renamed, old, replacement);
        if (renamed != root && !renamed.empty())
            table.emplace_back(renamed, root);
    }

    std::optional<Rule> rule(Rule old) const
    {
        const bool moves = old.kind == Rule::Kind::Move;
        const bool namesStayed = old.to.empty();
        // By itself it would also rename what a wider root brings in.
        if (moves && old.from.empty() &&
            (m_reach == Reach::All || !m_shifts.source.key("").value_or("").empty()))
            spellOutTable(old);
        if (moves && namesStayed && !m_shifts.areAlike && !old.from.empty()) {
            const bool joins = std::ranges::any_of(
                old.ops, [](const OpStep &step) { return findOp(step.name).arity == Op::Arity::Join; });
            for (const std::string &pattern : std::span(old.from).first(joins ? 1 : old.from.size()))
                old.to.push_back(templateOf(pattern));
        }
        Rule moved = old;
        moved.from =
            patterns(old.from, moves || old.kind == Rule::Kind::Drop ? m_shifts.source : m_shifts.output);
        moved.to = patterns(old.to, m_shifts.output);
        if (moves ? moved.from.size() < old.from.size() || moved.to.size() < old.to.size()
                  : moved.from.empty())
            return std::nullopt;
        if (keepsName(moved) && !keepsName(old) && m_hasNoTable)
            moved.to.clear();
        shieldRoot(moved.rename);
        moved.when = expression(old.when);
        moved.expect = value(old.expect);
        moved.shape = value(old.shape);
        for (OpStep &step : moved.ops) {
            step.arguments = value(step.arguments);
            step.when = expression(step.when);
        }
        return moved;
    }

    Recipe withRules(Recipe recipe) const
    {
        const std::vector<Rule> old = recipe.rules;
        const Texts lines = splitText(recipe.text, '\n');
        std::vector<Rule> all;
        std::vector<std::size_t> indices;
        // A rule that is written anew loses its anchor, which another's alias may need.
        const bool isSingly =
            old.size() <= mostRulesPatchedSingly && recipe.text.find(" &") == std::string::npos;
        for (std::size_t index = old.size(); index-- > 0;) {
            const std::optional<Rule> moved = rule(m_request.recipe.rules[index]);
            if (isSingly && (!moved || formatRule(*moved) != formatRule(old[index])))
                recipe = moved ? replaceRule(recipe, index, *moved) : removeRules(recipe, {index});
            if (moved)
                all.emplace_back(*moved).comment = commentAbove(lines, old[index].line);
            indices.push_back(index);
        }
        std::ranges::reverse(all);
        return isSingly ? recipe : insertRules(removeRules(recipe, indices), 0, all);
    }

    /// For what no rule took, because it had one name on both sides.
    std::vector<Rule> rulesForCopies() const
    {
        std::vector<Rule> rules;
        Texts untaken;
        for (const PlannedTensor &planned : m_before.tensors) {
            const auto from = m_shifts.source.key(planned.key);
            const auto to = m_shifts.output.key(planned.key);
            if (planned.origin != Origin::Copied || !from)
                continue;
            untaken.push_back(*from);
            if (to && from != to)
                rules.push_back({.from = {escapePlaceholders(*from)}, .to = {escapePlaceholders(*to)}});
        }
        for (const std::string &key : m_before.unused)
            untaken.push_back(m_shifts.source.key(key).value_or(""));
        return generalised(rules, {untaken.begin(), untaken.end()});
    }

    /// Those that matched only outside the new root, and a last one that only says that names stay.
    Recipe withoutIdleRules(const Recipe &recipe) const
    {
        const Plan plan = planWith(m_request, recipe);
        std::vector<std::size_t> idle;
        std::size_t now = 0;
        std::vector<std::size_t> plain;
        for (std::size_t index = 0; index < m_request.recipe.rules.size(); ++index) {
            const Rule &old = m_request.recipe.rules[index];
            if (!rule(old))
                continue;
            const bool isPlain =
                !old.to.empty() && recipe.unmatched == Recipe::Unmatched::Copy &&
                formatRule(recipe.rules[now]) == formatRule({.from = {recipe.rules[now].from}}) &&
                recipe.rules[now].from.size() == 1;
            if (!isPlain)
                plain.clear();
            if (m_before.matchCounts[index] > 0 && plan.matchCounts[now] == 0)
                idle.push_back(now);
            else if (isPlain)
                plain.push_back(now);
            ++now;
        }
        if (now == recipe.rules.size())
            idle.insert(idle.end(), plain.begin(), plain.end());
        return removeRules(recipe, idle);
    }

    const PlanRequest &m_request;
    const Plan &m_before;
    const Shifts &m_shifts;
    Reach m_reach;
    /// Ahead of a table of renames, a rule has to say that it means a name to stay.
    bool m_hasNoTable =
        std::ranges::none_of(m_request.recipe.rules, [](const Rule &rule) { return rule.from.empty(); });
};

/// The ops of an expression, which starts with the keys that they take.
std::string_view opsOf(const PlannedTensor &planned)
{
    return std::string_view(planned.expression)
        .substr(std::min(planned.expression.find(" | "), planned.expression.size()));
}

/// What the new plan does otherwise with the tensors that both roots hold; empty for nothing.
std::string firstDifference(const Plan &before, const Plan &after, const Shifts &shifts)
{
    for (const PlannedTensor &old : before.tensors) {
        const auto key = shifts.output.key(old.key);
        Texts sources;
        for (const std::string &source : old.sources) {
            if (const auto moved = shifts.source.key(source))
                sources.push_back(*moved);
        }
        if (!key || sources.size() < old.sources.size() || old.origin == Origin::Tied ||
            (old.origin == Origin::Copied && before.target && !before.target->find(old.key)))
            continue;
        const PlannedTensor *now = after.find(*key);
        if (!now || now->sources != sources || (old.tensor && (!now->tensor || opsOf(*now) != opsOf(old))))
            return old.key;
    }
    for (const std::string &old : before.dropped) {
        const auto key = shifts.source.key(old);
        if (key && !std::ranges::binary_search(after.dropped, *key))
            return old;
    }
    for (const Diagnostic &problem : after.diagnostics) {
        if ((problem.kind == "requirement" || problem.kind == "output") &&
            std::ranges::count(before.diagnostics, problem.kind, &Diagnostic::kind) == 0)
            return fmt::format("line {}", problem.line);
    }
    return before.output.values != after.output.values || before.output.files != after.output.files ||
                   before.output.config != after.output.config
               ? "the output's settings"
               : "";
}

/// A further source that lacks the root is seen from its own.
std::string prefixOfRoot(const CheckpointPtr &checkpoint, Texts roots)
{
    if (!roots.empty())
        roots.push_back(detectRoot(*checkpoint).root);
    return Rooted(checkpoint, roots).wholeKey("");
}

Shifts shiftsFor(const PlanRequest &request, const Plan &before, RootOf side, const std::string &root)
{
    if (side == RootOf::Target)
        return {.output = KeyShift({KeyShift::between(before.target->wholeKey(""),
                                                      Rooted(request.target, {root}).wholeKey(""))})};
    std::vector<KeyShift::File> files;
    for (const PlanSource &source : request.sources) {
        files.push_back(KeyShift::between(prefixOfRoot(source.checkpoint, request.recipe.sourceRoots),
                                          prefixOfRoot(source.checkpoint, {root})));
        files.back().name = source.prefix.empty() ? "" : source.prefix + '/';
    }
    return {KeyShift(files), request.target ? KeyShift() : KeyShift(files), !request.target};
}

} // namespace

Recipe changeRoot(const PlanRequest &request, RootOf side, const std::string &root)
{
    if (side == RootOf::Target && !request.target)
        throw Error("there is no target");
    Recipe rooted = setField(request.recipe, {side == RootOf::Source ? "source" : "target", "root"}, root);
    const Plan before = makePlan(request);
    const Shifts shifts = shiftsFor(request, before, side, root);
    if (!shifts.source.changesKeys() && !shifts.output.changesKeys())
        return rooted;
    // The keys now bring along the root under which the output held them.
    if (!request.target && before.output.root && shifts.output.key("") == *before.output.root + '/')
        rooted = removeField(rooted, {"output", "root"});

    std::string difference;
    // The plainer rewriting is the easier to read.
    for (const Reach reach : {Reach::Literals, Reach::All}) {
        Recipe recipe = Rewriter(request, before, shifts, reach).rewritten(rooted);
        Plan after = planWith(request, recipe);
        std::ranges::sort(after.dropped);
        difference = firstDifference(before, after, shifts);
        if (difference.empty())
            return recipe;
    }
    throw Error(
        fmt::format("the rules cannot be rewritten for that root without changing {}; set the root in the "
                    "recipe's text, and change them there",
                    difference));
}

} // namespace tensorgraft
