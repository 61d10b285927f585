#include "core/recipe/edit_recipe.h"
#include "tests/support/check.h"
#include "tests/support/tensors.h"

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

const std::string head = R"(# A heading.
tensorgraft: 1
description: |
  Two lines,
  # the last of which is no comment
params:
  heads: 12   # of attention
source: {root: model}  # where the weights are
rules:
)";
const std::string first = R"(  # The first.
  - from: a.<i>   # every layer
    to: "b #.<i>"
    ops:
      - scale: 0.5  # half
)";
const std::string second = "\n  # The second.\n  - drop: head.<p>\n";
const std::string tail = "\n# The end.\nunmatched: copy\n";

Recipe sample()
{
    return parseRecipe(head + first + second + tail);
}

std::string replaced(std::string text, const std::string &old, const std::string &fresh)
{
    return text.replace(text.find(old), old.size(), fresh);
}

const Rule dropX{.kind = Rule::Kind::Drop, .from = {"x"}};

} // namespace

class EditRecipeTest : public QObject {
    Q_OBJECT

private slots:
    void insertsBetweenRulesAndTheirComments()
    {
        const std::string added = "  - drop: x\n";
        QCOMPARE(insertRules(sample(), 0, {dropX}).text, head + added + first + second + tail);
        QCOMPARE(insertRules(sample(), 1, {dropX}).text, head + first + added + second + tail);
        QCOMPARE(insertRules(sample(), 2, {dropX}).text, head + first + second + added + tail);
    }

    void removesADoubtAndNothingElse_data()
    {
        QTest::addColumn<QString>("before");
        QTest::addColumn<QString>("after");
        QTest::newRow("in the middle") << "  - from: a  # why\n    doubt: a guess\n    to: [b]\n"
                                       << "  - from: a  # why\n    to: [b]\n";
        QTest::newRow("first") << "  - doubt: a guess\n    from: a\n" << "  - from: a\n";
        QTest::newRow("below the dash") << "-\n  doubt: a guess\n  from: a\n" << " \n- from: a\n";
        QTest::newRow("a block") << "  - from: a\n    doubt: |\n      to: a\n      guess\n"
                                 << "  - from: a\n";
        QTest::newRow("braces") << "  - {from: a, doubt: a guess}  # why\n" << "  - {from: a}  # why\n";
    }

    void removesADoubtAndNothingElse()
    {
        QFETCH(QString, before);
        QFETCH(QString, after);
        const std::string top = "tensorgraft: 1\nrules:\n";
        const Recipe doubted = parseRecipe(top + before.toStdString() + tail);
        const Recipe settled = removeDoubt(doubted, 0);
        QCOMPARE(settled.text, top + after.toStdString() + tail);
        QCOMPARE(settled.hash, doubted.hash);
    }

    void editsKeepDoubtsAndAllowances()
    {
        Recipe recipe =
            parseRecipe("tensorgraft: 1\nallow: [unused]\nrules: [{from: a, doubt: 'which: a or b?'}]");
        Rule renamed = recipe.rules[0];
        renamed.to = {"b"};
        recipe = moveRule(insertRules(replaceRule(recipe, 0, renamed), 1, {dropX}), 0, 1);
        QCOMPARE(recipe.rules[1].doubt, "which: a or b?");
        QCOMPARE(recipe.allow, std::vector<std::string>{"unused"});
    }

    void insertsIntoAnyLayout_data()
    {
        QTest::addColumn<QString>("text");
        QTest::newRow("no rules") << "tensorgraft: 1 # kept";
        QTest::newRow("empty list") << "tensorgraft: 1\nrules: [] # kept\nunmatched: drop\n";
        QTest::newRow("unindented") << "tensorgraft: 1\nrules:\n- drop: a # kept\nunmatched: drop\n";
        QTest::newRow("brackets") << "tensorgraft: 1\nrules: [\n  {drop: a}, # kept\n  {drop: b}\n ]\n";
        QTest::newRow("json") << "# kept\n{\"tensorgraft\": 1,\n \"rules\": [{\"drop\": \"a\"}]}";
        QTest::newRow("markers") << "---\ntensorgraft: 1\nrules:\n    - drop: a # kept\n...\n";
    }

    void insertsIntoAnyLayout()
    {
        QFETCH(QString, text);
        const Recipe before = parseRecipe(text.toStdString());
        const Recipe after = insertRules(before, before.rules.size(), {dropX});
        QCOMPARE(after.rules.size(), before.rules.size() + 1);
        QCOMPARE(after.rules.back().from, dropX.from);
        QCOMPARE(after.unmatched, before.unmatched);
        VERIFY_CONTAINS(after.text, "# kept");
    }

    void replacesARuleAndKeepsItsComments()
    {
        Rule rule = sample().rules[0];
        rule.to = {"c.<i>"};
        QCOMPARE(replaceRule(sample(), 0, rule).text, replaced(sample().text, "\"b #.<i>\"", "c.<i>"));
        rule.ops.clear();
        VERIFY_CONTAINS(replaceRule(sample(), 0, rule).text,
                        "  # The first.\n  # half\n  - from: a.<i>   # every");
    }

    void removesAndMovesRulesWithTheirComments()
    {
        QCOMPARE(removeRules(sample(), {0}).text, head + second + tail);
        QVERIFY(removeRules(sample(), {0, 1}).rules.empty());
        QCOMPARE(moveRule(sample(), 0, 1).text, head + second + first + tail);
        QCOMPARE(moveRule(sample(), 1, 0).rules[0].kind, Rule::Kind::Drop);
    }

    void setsFieldsInPlace()
    {
        const std::string text = sample().text;
        QCOMPARE(setField(sample(), {"params", "heads"}, 16).text, replaced(text, "12", "16"));
        QCOMPARE(setField(sample(), {"source", "root"}, "ema").text, replaced(text, "model", "ema"));
        QCOMPARE(setField(sample(), {"output", "values", "epoch"}, 3).text,
                 text + "output:\n  values:\n    epoch: 3\n");
    }

    void removingAFieldUndoesSettingIt()
    {
        const Recipe set = setField(sample(), {"output", "metadata", "a: b"}, "# no\ncomment");
        QCOMPARE(set.output.metadata.at(0).name, "a: b");
        QCOMPARE(set.output.metadata.at(0).value.asText(), "# no\ncomment");
        QCOMPARE(removeField(set, {"output", "metadata", "a: b"}).text, sample().text);
        QCOMPARE(removeField(sample(), {"output", "dtype"}).text, sample().text);
    }

    void refusesAPatchThatWouldChangeMore()
    {
        const Recipe anchored = parseRecipe("tensorgraft: 1\nparams:\n  a: &x 1\n  b: &x 2\n  c: *x\n");
        VERIFY_CONTAINS(errorOf([&] { setField(anchored, {"params", "b"}, 5); }), "cannot be patched");
        VERIFY_CONTAINS(errorOf([&] { replaceRule(sample(), 2, dropX); }), "no rule 3");
        VERIFY_CONTAINS(errorOf([&] { setField(sample(), {"unmatched"}, "maybe"); }), "maybe");
    }
};

QTEST_APPLESS_MAIN(EditRecipeTest)
#include "edit_recipe_test.moc"
