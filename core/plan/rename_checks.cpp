#include "core/plan/rename_checks.h"

#include "core/base/text.h"
#include "core/checkpoint/buffers.h"
#include "core/plan/diagnostics.h"
#include "core/plan/rename_table.h"

#include <fmt/core.h>

#include <set>

namespace tensorgraft {
namespace {

using Entries = std::set<RenameTable::Entry>;

bool isForEveryKey(const Rule &rule)
{
    return rule.from.empty() && rule.when.empty();
}

/// A script renames every key and then goes on to work on some, but here a key meets only one rule.
/// A rule with nothing but a `from` says that the name is to stay.
void reportMissedKeys(const Recipe &recipe, const CompiledRule &table, const RecipeScope &scope,
                      Mapping &mapping)
{
    std::vector<bool> mayExpectTable(table.index);
    for (int index = 0; index < table.index; ++index) {
        const Rule &rule = recipe.rules[index];
        mayExpectTable[index] =
            rule.to.empty() && !rule.also &&
            (rule.rename.empty() ? !rule.ops.empty()
                                 : isForEveryKey(rule) && rule.rename != table.rule->rename);
    }
    std::map<int, std::vector<std::string>> missed;
    for (const Draft &draft : mapping.drafts) {
        scope.throwIfStopped();
        if (draft.rule >= 0 && draft.rule < table.index && mayExpectTable[draft.rule] &&
            table.renames->apply(draft.key) != draft.key)
            missed[draft.rule].push_back(draft.key);
    }
    for (const auto &[index, keys] : missed) {
        mapping.diagnostics.push_back(ruleProblem(
            recipe, index, "incomplete",
            fmt::format("writes {}, which the table on line {} would rename but does not get; {}",
                        listSome(keys), table.rule->line,
                        recipe.rules[index].rename.empty() ? "give the rule a `to`, or that table too"
                                                           : "make one table of the two")));
    }
}

void addUsed(const RenameTable &table, Entries &used)
{
    for (std::size_t i = 0; i < table.entries().size(); ++i) {
        if (table.isUsed(i))
            used.insert(table.entries()[i]);
    }
}

/// `used` is of all tables, since rules may share one.
std::vector<std::string> idleEntries(const RenameTable &table, const Entries &used)
{
    std::vector<std::string> idle;
    for (const RenameTable::Entry &entry : table.entries()) {
        if (!used.contains(entry) && !namesDerivedBuffer(entry.first))
            idle.push_back(fmt::format("'{}'", entry.first));
    }
    return idle;
}

void reportIdleEntries(const Recipe &recipe, const CompiledRule &rule, const RecipeScope &scope,
                       Entries &used, Mapping &mapping)
{
    const bool isReportedAsRule = !rule.rule->from.empty() && mapping.matchCounts[rule.index] == 0;
    if (rule.rule->optional || isReportedAsRule || mapping.excused.contains(rule.index) ||
        rule.isSwitchedOff(scope) || idleEntries(*rule.renames, used).empty())
        return;
    // An entry is not misspelt just because other rules take care of its keys.
    for (const Draft &draft : mapping.drafts) {
        for (const std::string &key : draft.sources) {
            scope.throwIfStopped();
            rule.renames->apply(key);
        }
    }
    for (const Item *item : mapping.dropped) {
        scope.throwIfStopped();
        rule.renames->apply(std::string(scope.source()->keyOf(*item)));
    }
    addUsed(*rule.renames, used);
    if (const std::vector<std::string> idle = idleEntries(*rule.renames, used); !idle.empty()) {
        mapping.excused.insert(rule.index);
        mapping.diagnostics.push_back(ruleProblem(
            recipe, rule.index, "no_match",
            fmt::format(
                "changes no key with {} {}; each entry sees the key as those above it left it; correct "
                "that, or mark the rule `optional: true`",
                idle.size() == 1 ? "the entry for" : "the entries for", listSome(idle, 8))));
    }
}

} // namespace

void checkRenames(const Recipe &recipe, const std::vector<CompiledRule> &rules, const RecipeScope &scope,
                  Mapping &mapping)
{
    Entries used;
    for (const CompiledRule &rule : rules) {
        if (rule.renames)
            addUsed(*rule.renames, used);
    }
    for (const CompiledRule &rule : rules) {
        if (!rule.renames)
            continue;
        // A target shows by itself whether a name is right.
        if (isForEveryKey(*rule.rule) && !scope.target())
            reportMissedKeys(recipe, rule, scope, mapping);
        reportIdleEntries(recipe, rule, scope, used, mapping);
    }
}

} // namespace tensorgraft
