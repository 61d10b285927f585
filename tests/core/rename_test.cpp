#include "core/edit/tensor_edits.h"
#include "core/recipe/edit_recipe.h"
#include "core/recipe/format_recipe.h"
#include "tests/support/check.h"
#include "tests/support/plans.h"

#include <fmt/core.h>

#include <random>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

/// Each with values of its own.
NamedTensors tensorsAt(std::string_view keys)
{
    NamedTensors tensors;
    for (const std::string &key : splitText(keys, ' '))
        tensors.emplace_back(key, counting({2}, 10.0F * static_cast<float>(tensors.size())));
    return tensors;
}

std::string outcomeOf(const std::string &recipe, std::string_view keys)
{
    const Plan plan = planOf(recipe, tensorsAt(keys));
    return plan.hasProblems() ? kindsOf(plan) : keysOf(plan);
}

/// Of what the plan writes, with its stamp.
Plan undone(PlanRequest request, const Plan &plan)
{
    request.sources = {{writtenBy(plan)}};
    request.reverse = true;
    return makePlan(request);
}

bool givesBack(const Plan &plan, const NamedTensors &original)
{
    return plan.tensors.size() == original.size() && std::ranges::all_of(original, [&](const auto &entry) {
               return valuesAt(plan, entry.first) == valuesOf(entry.second);
           });
}

const std::string shared = R"(
let:
  table: &table {blocks: layer, attn: attention, head: classifier}
rules:
  - from: <x...>.qk
    to: [<x>.q, <x>.k]
    rename: *table
    ops: [split]
  - rename: *table
)";
constexpr std::string_view sharedKeys = "blocks.0.attn.qk blocks.0.attn.o blocks.1.attn.qk head cls";

} // namespace

class RenameTest : public QObject {
    Q_OBJECT

private slots:
    void aTableCombinesWithOtherRules_data()
    {
        QTest::addColumn<QString>("recipe");
        QTest::addColumn<QString>("keys");
        QTest::addColumn<QString>("outcome");
        const auto row = [](const char *name) -> QTestData & { return QTest::newRow(name); };
        row("in order") << "rules: [rename: {a: b, bb: c, x.: ''}]" << "x.ab.aa y" << "c.c y";
        row("params") << "params: {p: net}\nrules: [rename: {<p>.: <p>_<1+1>/}]" << "net.w" << "net_2/w";
        row("spelling") << "rules: [rename: {1.10: 007, <<: 'null'}]" << "1.10 1.1<" << "007 1.1null";
        row("later rule") << "rules: [rename: {a: b}, {from: c, to: d}]" << "a c" << "b d";
        row("unmatched") << "rules: [rename: {a: b}]\nunmatched: error" << "a c" << "unmatched";
        row("from") << "rules: [{from: x.<p>, rename: {a: b}}]\nunmatched: drop" << "x.a x.c y.a"
                    << "x.b x.c";
        row("when") << "rules: [{rename: {a: b}, when: source.key != 'aa'}]" << "a aa" << "b aa";
        row("exception") << "rules: [from: a, drop: x, rename: {a: b, x: y}]" << "a aa x" << "a bb";
        row("shared") << shared.c_str() << sharedKeys.data()
                      << "layer.0.attention.q layer.0.attention.k layer.0.attention.o layer.1.attention.q "
                         "layer.1.attention.k classifier cls";
        row("misspelt") << "rules: [rename: {a: b, z: y}]" << "a" << "no_match";
        row("shadowed") << "rules: [rename: {a: b, a.w: c}]" << "a.w" << "no_match";
        row("identity") << "rules: [rename: {a: b, w: w}]" << "a.w" << "no_match";
        row("outside from") << "rules: [{from: x.<p>, rename: {a: b, y: z}}]" << "x.a y" << "no_match";
        row("nothing") << "rules: [{rename: {z: y}, ops: [negate]}]" << "a" << "no_match";
        row("all taken") << "rules: [from: a, rename: {a: b}]" << "a c" << "no_match";
        row("optional") << "rules: [{rename: {a: b, z: y}, optional: true}]" << "a" << "b";
        row("buffer") << "rules: [rename: {a: b, position_ids: p}]" << "a" << "b";
        row("collision") << "rules: [rename: {a: c, b: c}]" << "a b" << "two_writers";
        row("collision with a copy") << "rules: [rename: {a: b}]" << "a b" << "unused";
        row("empty key") << "rules: [rename: {a: ''}]" << "a" << "rule";
        row("missed") << "rules: [{from: a.w, ops: [negate]}, rename: {a: b}]" << "a.w a.v" << "incomplete";
        row("two tables") << "rules: [rename: {a: b}, rename: {w: k}]" << "a.w c.w" << "incomplete";
    }

    void aTableCombinesWithOtherRules()
    {
        QFETCH(QString, recipe);
        QFETCH(QString, keys);
        QFETCH(QString, outcome);
        QCOMPARE(outcomeOf(recipe.toStdString(), keys.toStdString()), outcome.toStdString());
    }

    void slipsAreNamed()
    {
        for (const auto &[rule, cause] : std::vector<std::pair<std::string, std::string>>{
                 {"rename:", "'rename' is empty"},
                 {"rename: [a, b]", "must be a map"},
                 {"rename:\n    a: b\n    c:", "recipe:5: 'c' has no replacement"},
                 {"rename: {'': b}", "a text to look for"},
                 {"rename: {a: b, a: c}", "given twice"},
                 {"rename: {a.<i>: b}", "unknown name 'i'"},
                 {"{rename: {a: b}, to: c}", "needs a 'from'"},
                 {"{rename: {a: b}, drop: c}", "cannot have 'rename'"},
             }) {
            VERIFY_CONTAINS(errorOf([&text = rule] { requestOf("rules:\n- " + text, {}); }), cause);
        }
        VERIFY_CONTAINS(planOf("rules: [rename: {a: b, z: y}]", tensorsAt("a")).diagnostics.at(0).message,
                        "the table of renames changes no key with the entry for 'z'");
    }

    void aReversalNeedsTheStampOrTheOriginal()
    {
        const NamedTensors original = tensorsAt(sharedKeys);
        const PlanRequest request = requestOf(shared, original);
        const Plan plan = makePlan(request);
        for (const Plan &back : {undone(request, plan), reversePlanOf(shared, outputsOf(plan), original)}) {
            QCOMPARE(kindsOf(back), "");
            QVERIFY(givesBack(back, original));
        }
        const Plan guessed = reversePlanOf(shared, outputsOf(plan));
        QCOMPARE(kindsOf(guessed), "ambiguous");
        QVERIFY(givesBack(guessed, original));
    }

    void aReversalIsRightOrStops()
    {
        std::mt19937 random(2);
        const auto word = [&](unsigned least, unsigned most) {
            std::string text(least + random() % (most - least + 1), 'a');
            std::ranges::generate(text, [&] { return "abcde"[random() % 5]; });
            return text;
        };
        int undoneCount = 0;
        int stopped = 0;
        for (int round = 0; round < 1000; ++round) {
            const NamedTensors original = tensorsAt(joinText({word(2, 2), word(3, 3), word(4, 5)}, " "));
            const PlanRequest request =
                requestOf(fmt::format("rules: [{{rename: {{{}: '{}', {}: '{}'}}, optional: true}}]",
                                      word(2, 2), word(0, 2), word(1, 1), word(1, 3)),
                          original);
            const Plan plan = makePlan(request);
            if (plan.hasProblems())
                continue;
            const Plan back = undone(request, plan);
            QVERIFY2(back.hasProblems() || givesBack(back, original), request.recipe.text.c_str());
            ++(back.hasProblems() ? stopped : undoneCount);
        }
        QVERIFY(undoneCount > 50 && stopped > 50);
    }

    void formattingKeepsTheTableAndTheOutput()
    {
        Recipe recipe = requestOf(R"(
output:
  dtype: float16
  keep_rest: true
  config: {"a: b": [1], gone: null}
  tokens: [<<s>, "1"]
)",
                                  {})
                            .recipe;
        const Rule table{
            .rename = {{"1.10", ""}, {"a: b", "null"}, {".x", "- "}, {"#", "<<"}, {"doubt", "~"}}};
        recipe.rules = {table, table, table};
        recipe.rules[1].when = "True";
        recipe.rules[1].doubt = "a guess";
        recipe.rules[2].from = {"x"};
        const Recipe again = removeDoubt(parseRecipe(formatRecipe(recipe)), 1);
        for (std::size_t i = 0; i < recipe.rules.size(); ++i)
            QVERIFY(again.rules.at(i).rename == table.rename && again.rules[i].from == recipe.rules[i].from);
        QCOMPARE(parseYamlValue(again.text).at("output").at("config"),
                 parseYamlValue(recipe.text).at("output").at("config"));
        QCOMPARE(again.output.tokens.value, recipe.output.tokens.value);
        QVERIFY(again.output.keepRest && again.output.dtype.value == Value("float16"));
    }

    void editsLeaveTheRestOfTheTableAtWork()
    {
        PlanRequest request = requestOf(shared, tensorsAt(sharedKeys));
        const auto after = [&](const Recipe &recipe) {
            request.recipe = recipe;
            const Plan plan = makePlan(request);
            return plan.hasProblems() ? kindsOf(plan) : keysOf(plan);
        };
        const std::string second = " layer.1.attention.q layer.1.attention.k ";
        QCOMPARE(after(changeTensors(request, {{"layer.0.attention.q", {"attn_q"}}})),
                 "attn_q layer.0.attention.k layer.0.attention.o" + second + "classifier cls");
        QCOMPARE(after(changeTensors(request, {{"classifier", {"head"}, {{"negate"}}}})),
                 "attn_q layer.0.attention.k layer.0.attention.o" + second + "head cls");
        QCOMPARE(
            after(changeTensors(request, {{"layer.0.attention.o", {"layer.0.attention.o"}, {{"negate"}}}})),
            "attn_q layer.0.attention.k layer.0.attention.o" + second + "head cls");
        QCOMPARE(valuesAt(makePlan(request), "layer.0.attention.o"), Floats({-10, -11}));
        QCOMPARE(after(dropSources(request, {"blocks.0.attn.o"})),
                 "attn_q layer.0.attention.k" + second + "head cls");
    }
};

QTEST_APPLESS_MAIN(RenameTest)
#include "rename_test.moc"
