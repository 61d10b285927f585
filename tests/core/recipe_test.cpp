#include "core/base/json.h"
#include "core/plan/scope.h"
#include "core/recipe/format_recipe.h"
#include "tests/support/check.h"
#include "tests/support/tensors.h"

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

std::string valueOf(const std::string &expression)
{
    const Value config = parseJson(R"({"text": {"width": 8}, "names": ["a", "b"]})");
    const Rooted source(checkpointOf({{"l.10.w", counting({2, 3})}, {"l.2.w", counting({4})}}));
    try {
        return toJson(evaluate(parseExpression(expression), RecipeScope({}, {}, &source, nullptr, config)));
    } catch (const Error &error) {
        return error.what();
    }
}

std::string capturesOf(std::string_view pattern, std::string_view key)
{
    const std::optional<Bindings> bindings = Pattern::parse(pattern).match(key);
    std::string text = bindings ? "" : "no match";
    for (const auto &[name, taken] : bindings.value_or(Bindings()))
        text += name + "=" + taken + " ";
    return text;
}

using Cases = std::vector<std::pair<std::string, std::string>>;

} // namespace

class RecipeTest : public QObject {
    Q_OBJECT

private slots:
    void expressionsReadLikePython()
    {
        for (const auto &[expression, expected] : Cases{
                 {"1 + 2 * 3 - -4", "11"},
                 {"[-7 // 2, -7 % 2, 7 % -2, 7 / 2, 2 ** 10, -2 ** 2, 2 ** -1]",
                  "[-4, 1, -1, 3.5, 1024, -4, 0.5]"},
                 {"[1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, 'a' != 'b', not 1 == 2]",
                  "[true, false, true, true, true]"},
                 {"[0 or 'x', 1 and 2, 0 and missing, 'a' if [] else 'b']", R"(["x", 2, 0, "b"])"},
                 {"[[1, 2, 3][-1], [1, 2, 3][1:], 'hello'[:-2], [0] * 2 + [1]]",
                  R"([3, [2, 3], "hel", [0, 0, 1]])"},
                 {"[i * i for i in range(5) if i % 2]", "[1, 9]"},
                 {"{i: f'n{i + 1}' for i in range(2)}", R"({"0": "n1", "1": "n2"})"},
                 {"[isqrt(15), isqrt(16), min(3, 1), max([3, 1]), sum(i for i in (1, 2)), prod([2, 3])]",
                  "[3, 4, 1, 3, 3, 6]"},
                 {"['b' in 'abc', 2 not in [1], 'a.b'.startswith('a.'), 'aa'.replace('a', 'b')]",
                  R"([true, true, true, "bb"])"},
                 {"[config.text.width, config['names'][1], config.get('x', 5)]", R"([8, "b", 5])"},
                 {"[shape('l.10.w'), shape('l.10.w', -1), rank('l.2.w'), dtype('l.2.w')]",
                  R"([[2, 3], 3, 1, "float32"])"},
                 {"[count('l.<i>.w'), has_source('l.3.w'), has_target('x'), keys('<k...>')]",
                  R"([2, false, false, ["l.2.w", "l.10.w"]])"},
                 {"without('module.a.module/b.module', 'module')", R"("a/b.module")"},
             }) {
            QCOMPARE(valueOf(expression), expected);
        }
    }

    void badExpressionsSayWhy()
    {
        for (const auto &[expression, cause] : Cases{
                 {"1 // 0", "division by zero"},
                 {"2 ** 64", "too large"},
                 {"(-9223372036854775807 - 1) // -1", "too large"},
                 {"'a' + 1", "cannot compute"},
                 {"0 != '0'", "leave out the quotes"},
                 {"not 'no'", "would count as true"},
                 {"[1][1]", "has no item 1"},
                 {"config.txet", "the nearest is 'text'"},
                 {"a = 1", "'==' to compare"},
                 {"f'{1 / 2}'", "// divides whole numbers"},
                 {"[0] * 10 ** 12", "longer than"},
                 {"[range(10 ** 5) for i in range(10 ** 5)]", "too much time"},
                 {std::string(500, '(') + "1", "nests too deeply"},
             }) {
            VERIFY_CONTAINS(valueOf(expression), cause);
        }
    }

    void capturesKeepToTheirSegments()
    {
        QCOMPARE(capturesOf("blocks.<i>.<p>", "blocks.12.bias"), "i=12 p=bias ");
        QCOMPARE(capturesOf("blocks.<i>.<p>", "blocks.12.norm.bias"), "no match");
        QCOMPARE(capturesOf("<a>", "x/y"), "no match");
        QCOMPARE(capturesOf("stage<s>.<rest...>", "stage2.a/b.c"), "s=2 rest=a/b.c ");
        QCOMPARE(capturesOf("<name>_<i:int>", "block_a_07"), "name=block_a i=07 ");
        QCOMPARE(capturesOf("l<i:int>", "layer"), "no match");
        QCOMPARE(capturesOf("w<x:q|kv>.<x>", "wkv.kv"), "x=kv ");
        QCOMPARE(capturesOf("<i>.<i>", "1.2"), "no match");
        QCOMPARE(capturesOf("a<<b>", "a<b>"), "");
    }

    void slipsAreNamedWithTheirLine()
    {
        for (const auto &[rules, cause] : Cases{
                 {"- form: a", "r.yaml:3: a rule has no field 'form'; the nearest is 'from'"},
                 {"- from: a\n  ops:\n    - permutte: [1, 0]",
                  "r.yaml:5: unknown op 'permutte'; the nearest is 'permute'"},
                 {"- from: a\n  ops:\n    - slice: {dim: 0, strat: 1}",
                  "r.yaml:5: slice has no argument 'strat'; the nearest is 'start'"},
                 {"- from: a\n  ops:\n    - reshape: [<shape(source, 0)>, -1]",
                  "r.yaml:5: the '<' of '<shape(source' is not closed"},
                 {"- from: a\n  ops:\n    - slice: {stop: <min(1, 2)>}",
                  "r.yaml:5: the '<' of '<min(1' is not closed"},
                 {"- from: a\n  ops:\n    - slice: {dim:0}", "r.yaml:5:"},
                 {"- from: a\n  ops:\n    - scale: 0,5", "r.yaml:5: 'factor' of scale: expected a number"},
                 {"- from: a\n  ops:\n    - cast: flaot16", "the nearest is 'float16'"},
                 {"- from: a\n  ops:\n    - scale: 2\n      add: 1",
                  "r.yaml:6: each entry of 'ops' is one op"},
                 {"- from: a\n  to: b\n  from: c", "r.yaml:5: 'from' is given twice"},
                 {"- from: a\n  to:", "r.yaml:4: 'to' is empty"},
                 {"- from: a\n  to: \"b\n- from: c", "invalid YAML"},
                 {"- from: a.<i>\n  to: b.<j>", "r.yaml:4: unknown name 'j'; the nearest is 'i'"},
                 {"- from: a.<i>\n  to: b.<1 if i > 2 else 0>", "r.yaml:4:"},
                 {"- from: a\n  when: has_taget('x')", "the nearest is 'has_target'"},
                 {"- from: [a, b]\n  to: c", "an op such as concat must join them"},
                 {"- from: a\n  optional: yes", "r.yaml:4: 'optional' must be true or false"},
                 {"- from: a\n\tto: b", "r.yaml:4: the line is indented with a tab"},
                 {"- from: a\n  to: \u201cb\u201d", "r.yaml:4: the line has the typographic quote"},
                 {"- from: a\n  to: b\u00a0", "r.yaml:4: the line holds a no-break"},
                 {"- from: caf\xe9", "r.yaml:3: this is not UTF-8"},
                 {"- from: a\n```", "r.yaml:4: this is a Markdown fence"},
                 {"- from: !!python/object a", "no YAML tags"},
                 {"- from: a\noutput: {files: {../x: y}}", "must be a plain file name"},
                 {"- from: a\n---\nrules: []", "more follows the end"},
             }) {
            VERIFY_CONTAINS(
                errorOf([&text = rules] { parseRecipe("tensorgraft: 1\nrules:\n" + text + "\n", "r.yaml"); }),
                cause);
        }
        VERIFY_CONTAINS(errorOf([] { parseRecipe("tensorgraft: 2\nnovelty: 1"); }), "version 1, not 2");
        VERIFY_CONTAINS(errorOf([] { parseRecipe(""); }), "starts with `tensorgraft: 1`");
    }

    void whatWindowsSavesMeansTheSame()
    {
        const Recipe clean = parseRecipe("tensorgraft: 1\nrules:\n  - from: é\n    to: 1.10\n");
        QCOMPARE(clean.rules.at(0).to.at(0), "1.10");
        const std::u16string wide = u"\ufefftensorgraft: 1\r\nrules:\r\n  - from: é\r\n    to: 1.10\r\n";
        for (const std::string &saved :
             {std::string("\ufefftensorgraft: 1\r\nrules:\r\n  - from: é\r\n    to: 1.10\r\n"),
              std::string(reinterpret_cast<const char *>(wide.data()), 2 * wide.size())}) {
            QCOMPARE(parseRecipe(saved).text, clean.text);
        }
        QCOMPARE(parseRecipe("# note\n{tensorgraft: 1, rules: [{from: é, to: 1.10}]}").hash, clean.hash);
        QVERIFY(parseRecipe("{tensorgraft: 1, rules: [{from: é, to: 1.1}]}").hash != clean.hash);
    }

    void anyKeyIsWrittenAsItself()
    {
        for (const std::string key : {"null", "1e3", "a: b", "- x", "#", "a, [b]", "<s>", "x->y>z", "'\"\\",
                                      " pad ", "é\u00a0\u201c", "a\nb\x1b", "*a", "~"}) {
            const std::string escaped = escapePlaceholders(key);
            Recipe recipe;
            recipe.rules = {{.from = {escaped}, .to = {escaped, escaped + "<1>" + escaped}, .comment = key}};
            const Rule rule = parseRecipe(formatRecipe(recipe)).rules.at(0);
            QCOMPARE(Pattern::parse(rule.from.at(0)).asKey(), key);
            QCOMPARE(rule.to, recipe.rules[0].to);
        }
    }

    void formattingKeepsEveryBuiltInRule()
    {
        QVERIFY(builtInRecipeNames().size() >= 9);
        for (const std::string &name : builtInRecipeNames()) {
            const Recipe recipe = loadRecipe(name);
            const Recipe again = parseRecipe(formatRecipe(recipe));
            QCOMPARE(again.rules.size(), recipe.rules.size());
            for (std::size_t i = 0; i < again.rules.size(); ++i) {
                const Rule &a = again.rules[i];
                const Rule &b = recipe.rules[i];
                QVERIFY(a.from == b.from && a.to == b.to && a.when == b.when && a.optional == b.optional);
                QVERIFY(std::ranges::equal(a.ops, b.ops, [](const OpStep &x, const OpStep &y) {
                    return x.name == y.name && x.arguments == y.arguments && x.when == y.when;
                }));
            }
        }
    }
};

QTEST_APPLESS_MAIN(RecipeTest)
#include "recipe_test.moc"
