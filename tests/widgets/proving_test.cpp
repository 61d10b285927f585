#include "core/base/installation.h"
#include "core/jobs/readings.h"
#include "core/jobs/review.h"
#include "core/prove/planned_values.h"
#include "tests/widgets/workbench.h"
#include "widgets/prove/prover.h"

#include <QComboBox>
#include <QFile>
#include <QTest>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

QString demo(const std::string &name)
{
    return QString::fromStdString(resourcePath("demo/" + name));
}

QString demoRecipe()
{
    return QString::fromStdString(loadRecipe(demo("port.yaml").toStdString()).text);
}

/// With the head linked, and still without the rotary order.
QString completeRecipe()
{
    return demoRecipe() + "  - {from: head.weight, to: classifier.weight}\n";
}

QString rightRecipe()
{
    return completeRecipe().replace("      - split: {dim: 0}\n",
                                    "      - split: {dim: 0}\n"
                                    "      - {rotary: {heads: 2, to: halves}, when: part < 2}\n");
}

/// Ahead of the recipe's own rules.
QString withRules(QString recipe, const QString &rules)
{
    return recipe.replace("rules:\n", "rules:\n" + rules);
}

class ProofBench : public Workbench {
public:
    explicit ProofBench(const QString &recipe)
    {
        for (const auto &[side, name] :
             {std::pair(Side::Source, "original.pt2"), std::pair(Side::Target, "rewrite.pt2")}) {
            QFile::copy(demo(name), path(name));
            document.open(side, path(name));
        }
        settle();
        setRecipe(recipe.toStdString());
    }

    Prover &prover() const { return *window.findChild<Prover *>(); }

    bool prove()
    {
        trigger("Prove");
        return hasFinished();
    }

    bool hasFinished() const
    {
        return QTest::qWaitFor([&] { return prover().isCurrent() && !document.isBusy(); }, 120'000);
    }

    /// Sorted.
    QStringList keysWith(Verdict verdict) const
    {
        const auto isWeighed = [&] {
            return prover().evidence() && prover().evidence()->mapping == document.mapping();
        };
        if (!QTest::qWaitFor(isWeighed, 30'000))
            return {"no evidence"};
        QStringList keys;
        const KeyTree &tree = document.mapping()->tree(Side::Target);
        for (int id = 1; id < tree.size(); ++id) {
            if (tree[id].isLeaf() && prover().evidence()->ofRow(id, false) == verdict)
                keys << QString::fromStdString(tree[id].key);
        }
        keys.sort();
        return keys;
    }

    QString text() const { return QString::fromStdString(document.text()); }
};

QStringList inEachLayer(const QStringList &names)
{
    QStringList keys;
    for (int layer = 0; layer < 3; ++layer) {
        for (const QString &name : names)
            keys << QString("layers.%1.%2.weight").arg(layer).arg(name);
    }
    return keys;
}

} // namespace

class ProvingTest : public QObject {
    Q_OBJECT

    QTemporaryDir m_home;

private slots:
    void initTestCase() { isolateSettings(m_home); }

    void aRotaryFaultIsShownAndRepairedInOneStep()
    {
        ProofBench bench(completeRecipe());
        QVERIFY(bench.keysWith(Verdict::Proved).isEmpty());
        QVERIFY(bench.prove());
        QCOMPARE(bench.keysWith(Verdict::Refuted), inEachLayer({"attention.key", "attention.query"}));
        const Review &review = bench.prover().review()->review;
        const std::size_t first = review.divergence.value();
        QCOMPARE(review.layers[first].name, "layers.0.attention.query");
        QVERIFY(review.layers[first - 1].error < 1e-5);
        QVERIFY(review.layers[first].error > 0.1);
        QVERIFY(review.layers.back().error > 0.01);

        VERIFY_SHOWS(bench, "Plan", "6 refuted links");
        bench.trigger("Convert…");
        VERIFY_SHOWS(bench, "Conversion status", "6 refuted links");
        QVERIFY(bench.find("Convert Anyway"));

        bench.click("First divergence");
        QCOMPARE(bench.view(Side::Target).selectedIds().size(), 2);
        VERIFY_SHOWS(bench, "Link status", "Evidence: refuted");
        VERIFY_SHOWS(bench, "Layer", "layers.0.attention.query");

        const QString before = bench.text();
        bench.click("Repair");
        VERIFY_SHOWS(bench, "Proof status", "Proved: with all 27 weights");
        QCOMPARE(bench.keysWith(Verdict::Proved).size(), 27);
        QCOMPARE(bench.rules().size(), 6);
        QVERIFY(!bench.find("Repair news"));
        QTRY_VERIFY(!bench.find("Convert Anyway"));
        for (const QString &line : before.split('\n')) {
            if (line.contains('#') || line.contains("from:"))
                QVERIFY2(bench.text().contains(line), qPrintable(line));
        }
        bench.document.undoStack().undo();
        bench.settle();
        QCOMPARE(bench.text(), before);
        VERIFY_SHOWS(bench, "Proof status", "has changed");
        QVERIFY(!bench.keysWith(Verdict::Proved).contains("layers.1.attention.key.weight"));
    }

    void eachFaultIsRefutedAndNothingElse_data()
    {
        QTest::addColumn<QString>("rules");
        QTest::addColumn<QStringList>("refuted");
        QTest::newRow("a transpose in the last layer")
            << "  - {from: blocks.2.attn.proj.weight, to: layers.2.attention.output.weight, ops: [permute: "
               "[1, 0]]}\n"
            << QStringList{"layers.2.attention.output.weight"};
        QTest::newRow("swapped norms") << "  - {from: blocks.1.norm1.weight, to: layers.1.norm2.weight}\n"
                                          "  - {from: blocks.1.norm2.weight, to: layers.1.norm1.weight}\n"
                                       << QStringList{"layers.1.norm1.weight", "layers.1.norm2.weight"};
        QTest::newRow("a slight factor")
            << "  - {from: blocks.0.mlp.fc2.weight, to: layers.0.mlp.fc2.weight, ops: [scale: 1.01]}\n"
            << QStringList{"layers.0.mlp.fc2.weight"};
    }

    void eachFaultIsRefutedAndNothingElse()
    {
        QFETCH(QString, rules);
        QFETCH(QStringList, refuted);
        ProofBench bench(withRules(rightRecipe(), rules));
        QVERIFY(bench.prove());
        QCOMPARE(bench.keysWith(Verdict::Refuted), refuted);
        const int id = bench.idOf(Side::Target, refuted.front().toStdString());
        const int shown = bench.view(Side::Target).keys().representative(id);
        QCOMPARE(bench.prover().evidence()->ofRow(shown, true), Verdict::Refuted);
        bench.click("Repair");
        VERIFY_SHOWS(bench, "Proof status", "Proved");
        QVERIFY(bench.text().contains("when: part < 2"));
    }

    void aCellOfATableIsNeverProvedByInputsThatMissIt_data()
    {
        QTest::addColumn<int>("row");
        for (const int row : {0, 13, 47})
            QTest::addRow("%d", row) << row;
    }

    void aCellOfATableIsNeverProvedByInputsThatMissIt()
    {
        QFETCH(int, row);
        ProofBench bench(rightRecipe().replace(
            "    to: embeddings.weight\n",
            QString("    to: embeddings.weight\n    ops: [set: {at: [%1, 3], value: 9}]\n").arg(row)));
        QVERIFY(bench.prove());
        QVERIFY(!bench.keysWith(Verdict::Proved).contains("embeddings.weight"));
        QVERIFY(!bench.textOf("Proof status").contains("Proved"));
    }

    void anotherMappingOfTheSameFunctionIsProved()
    {
        ProofBench bench(rightRecipe().replace(
            "when: part < 2}\n",
            "when: part < 2}\n      - {scale: '<2 if part == 0 else 0.5>', when: part < 2}\n"));
        QVERIFY(bench.prove());
        VERIFY_SHOWS(bench, "Proof status", "Proved");
    }

    void anEditTakesTheProofFromExactlyItsLinks()
    {
        ProofBench bench(rightRecipe());
        QVERIFY(bench.prove());
        bench.setRecipe(rightRecipe().replace("# One matrix", "# Just one matrix").toStdString());
        QVERIFY(bench.hasFinished());
        bench.setRecipe(rightRecipe().replace("part < 2", "part < 1").toStdString());
        QCOMPARE(bench.keysWith(Verdict::Guessed), inEachLayer({"attention.key"}));
        QCOMPARE(bench.keysWith(Verdict::Proved).size(), 24);
        QVERIFY(!bench.textOf("Proof status").contains("Proved"));
        bench.setRecipe(rightRecipe().toStdString());
        QCOMPARE(bench.keysWith(Verdict::Proved).size(), 27);

        bench.document.open(Side::Target, bench.path("rewrite.pt2"));
        bench.settle();
        QVERIFY(bench.keysWith(Verdict::Proved).isEmpty());
    }

    void everySettingOfTheOutputTakesTheProof_data()
    {
        QTest::addColumn<QString>("output");
        QTest::addColumn<bool>("describesModel");
        QTest::newRow("config") << "config: {rope_theta: 5}" << true;
        QTest::newRow("a config's file") << "files: {config.json: {rope_theta: 5}}" << true;
        QTest::newRow("code") << "files: {model.py: pass}" << true;
        QTest::newRow("another file") << "files: {README.md: Hello}" << false;
        QTest::newRow("dtype") << "dtype: float16" << false;
        QTest::newRow("root") << "root: model" << false;
        QTest::newRow("values") << "values: {heads: 5}" << false;
        QTest::newRow("metadata") << "metadata: {heads: five}" << false;
        QTest::newRow("tokens") << "tokens: [new]" << false;
    }

    void everySettingOfTheOutputTakesTheProof()
    {
        QFETCH(QString, output);
        QFETCH(bool, describesModel);
        ProofBench bench(rightRecipe());
        QVERIFY(bench.prove());
        const std::string edited = (rightRecipe() + "output: {" + output + "}\n").toStdString();
        bench.setRecipe(edited);
        QCOMPARE(bench.keysWith(Verdict::Proved).size(), describesModel ? 0 : 27);
        VERIFY_SHOWS(bench, "Proof status", "has changed");
        bench.setRecipe((rightRecipe() + "allow: [doubt]\n").toStdString());
        VERIFY_SHOWS(bench, "Proof status", "Proved");

        // A graph is not built from a config, so no run of it can prove one.
        bench.setRecipe(edited);
        QVERIFY(bench.prove());
        VERIFY_SHOWS(bench, "Proof status", describesModel ? "without the recipe's" : "Proved");
        QCOMPARE(bench.prover().review()->isProved(), !describesModel);
    }

    void anEditOfTheConfigClearsNoRefutedLink()
    {
        ProofBench bench(completeRecipe());
        QVERIFY(bench.prove());
        bench.setRecipe((completeRecipe() + "output: {config: {rope_theta: 5}}\n").toStdString());
        QVERIFY(bench.keysWith(Verdict::Proved).isEmpty());
        VERIFY_SHOWS(bench, "Plan", "6 refuted links");
    }

    void repairSparesTheOtherLinks_data()
    {
        QTest::addColumn<QString>("own");
        QTest::addColumn<QString>("model");
        QTest::newRow("a copy of the wanted source") << "[{from: a, to: x}, {from: b, to: y, ops: [negate]}]"
                                                     << "[{from: b, to: x}, {from: a, to: y}]";
        QTest::newRow("a part of the same split") << "[{from: ab, to: [y, x], ops: [split: {dim: 0}]}]"
                                                  << "[{from: ab, to: [x, y], ops: [split: {dim: 0}]}]";
        QTest::newRow("a copy by the same rule")
            << "[{from: a, to: [x, y]}]" << "[{from: a, to: [x, y], ops: [negate]}]";
        QTest::newRow("a key that is left empty")
            << "[{from: a, to: x}]" << "[{from: ab, to: [x, y], ops: [split: {dim: 0}]}]";
    }

    void repairSparesTheOtherLinks()
    {
        QFETCH(QString, own);
        QFETCH(QString, model);
        Workbench bench({{"a", counting({4}, 10)}, {"b", counting({4}, 20)}, {"ab", counting({8}, 30)}},
                        {{"x", counting({4})}, {"y", counting({4})}});
        const auto recipeOf = [](const QString &rules) {
            return "tensorgraft: 1\nrules: " + rules.toStdString() + '\n';
        };
        bench.setRecipe(recipeOf(model));
        const auto wanted = bench.output("x");
        bench.setRecipe(recipeOf(own));
        const auto sibling = bench.output("y");
        QVERIFY(bench.output("x") != wanted);

        const Repair repair =
            repairLike(bench.document.mapping()->request, parseRecipe(recipeOf(model)), {"x"});
        bench.setRecipe(repair.recipe.text);
        QCOMPARE(bench.output("x"), wanted);
        QVERIFY2(bench.output("y") == sibling, repair.recipe.text.c_str());
        QVERIFY(repair.alsoChanged.empty());
    }

    void repairNamesTheLinksThatItCannotSpare()
    {
        const QString swapped = rightRecipe()
                                    .replace("attention.query", "attention.#")
                                    .replace("attention.key", "attention.query")
                                    .replace("attention.#", "attention.key");
        ProofBench bench(swapped);
        QVERIFY(bench.prove());
        QCOMPARE(bench.keysWith(Verdict::Refuted), inEachLayer({"attention.key", "attention.query"}));
        bench.setRecipe(QString(swapped)
                            .replace("part < 2}\n", "part < 2}\n      - {scale: 2, when: part == 2}\n")
                            .toStdString());
        QCOMPARE(bench.keysWith(Verdict::Guessed), inEachLayer({"attention.value"}));
        bench.click("Repair");
        VERIFY_SHOWS(bench, "Repair news",
                     "3 links that the proof had not refuted: " +
                         inEachLayer({"attention.value"}).join(", "));
        VERIFY_SHOWS(bench, "Proof status", "Proved");
    }

    void aMiddlePartIsMadeOtherwiseWhenItsNeighboursChangePlaces()
    {
        Workbench bench({{"qkv", counting({8})}},
                        {{"q", counting({4})}, {"k", counting({2})}, {"v", counting({2})}});
        const auto makingOfKeys = [&](const std::string &order) {
            bench.setRecipe("tensorgraft: 1\nrules:\n  - {from: qkv, to: [" + order +
                            "], ops: [split: {dim: 0}]}\n");
            const MappedPlanPtr mapping = bench.document.mapping();
            return makingOf(*mapping->plan.find("k"), mapping->request.recipe);
        };
        const std::string right = makingOfKeys("q, k, v");
        const auto values = bench.output("k");
        QVERIFY(makingOfKeys("v, k, q") != right);
        QVERIFY(bench.output("k") != values);
    }

    void aFileThatChangesTakesAllProof()
    {
        ProofBench bench(rightRecipe());
        QVERIFY(bench.prove());
        QFile::remove(bench.path("original.pt2"));
        QFile::copy(demo("rewrite.pt2"), bench.path("original.pt2"));
        VERIFY_SHOWS(bench, "Proof status", "no longer holds");
        QVERIFY(bench.keysWith(Verdict::Proved).isEmpty());
        bench.trigger("Prove");
        VERIFY_SHOWS(bench, "Proof status", "could not be run");
    }

    void missingLinksAreFound_data()
    {
        QTest::addColumn<QString>("recipe");
        QTest::newRow("all") << "tensorgraft: 1\n";
        QTest::newRow("one, beside a fault") << demoRecipe();
    }

    void missingLinksAreFound()
    {
        QFETCH(QString, recipe);
        ProofBench bench(recipe);
        QVERIFY(bench.prove());
        VERIFY_SHOWS(bench, "Proof status", "missing link");
        bench.trigger("Repair What Was Refuted");
        VERIFY_SHOWS(bench, "Proof status", "Proved");
        QCOMPARE(bench.document.mapping()->problems, 0);
    }

    void aProofSettlesOnlyTheDoubtsThatItBearsOut()
    {
        ProofBench bench(
            completeRecipe()
                .replace("to: classifier.weight}", "to: classifier.weight, doubt: the names differ}")
                .replace("    ops:\n", "    doubt: the order is a guess\n    ops:\n"));
        QCOMPARE(bench.keysWith(Verdict::Doubtful).size(), 10);
        QVERIFY(bench.prove());
        QTRY_VERIFY(!bench.text().contains("the names differ"));
        QVERIFY(bench.text().contains("the order is a guess"));
    }

    void linksChangeLiveAndCancelProvesNothing()
    {
        ProofBench bench(rightRecipe());
        int mostAgreeing = 0;
        int mostProved = 0;
        const jobs::ReviewRequest request{.plan = bench.document.mapping(),
                                          .onVerdicts = [&](const jobs::Judgement &soFar) {
                                              for (const auto &[key, verdict] : soFar.links) {
                                                  mostAgreeing += verdict.kind == Verdict::Agreeing ? 1 : 0;
                                                  mostProved += verdict.kind == Verdict::Proved ? 1 : 0;
                                              }
                                          }};
        QVERIFY(jobs::run(request).isProved());
        QVERIFY(mostAgreeing > 0);
        QCOMPARE(mostProved, 0);

        bench.action("Prove")->trigger();
        QTest::mouseClick(bench.find("Cancel"), Qt::LeftButton);
        VERIFY_SHOWS(bench, "Proof status", "Stopped");
        QVERIFY(bench.keysWith(Verdict::Proved).isEmpty());
        QVERIFY(bench.prove());
    }

    void aDoubtPreviewsEachAlternative()
    {
        Workbench bench({{"attn.qkv.weight", counting({12, 4})}}, {{"attn.a.weight", counting({4, 4})},
                                                                   {"attn.b.weight", counting({4, 4})},
                                                                   {"attn.c.weight", counting({4, 4})}});
        bench.trigger("Auto-match");
        QTRY_VERIFY(!bench.document.mapping()->suggestions.empty());
        const auto suggestion = bench.document.mapping()->suggestions.front();
        QVERIFY(!suggestion->isSure());
        bench.select(Side::Target, {"attn.a.weight"});
        QTRY_VERIFY(bench.find("Alternatives"));
        auto *choice = qobject_cast<QComboBox *>(bench.find("Alternatives"));
        const auto readings =
            jobs::readingsOf(bench.document.mapping()->request, *suggestion, "attn.a.weight");
        QCOMPARE(choice->count(), std::ssize(readings));
        QVERIFY(readings.size() > 1);
        QVERIFY(bench.rules().empty());

        const auto other = std::ranges::find_if(readings, [&](const jobs::Reading &one) {
            return valuesOf(one.tensor) != valuesOf(readings[0].tensor);
        });
        QVERIFY(other != readings.end());
        for (auto at = readings.begin(); at != other; ++at)
            QTest::keyClick(choice, Qt::Key_Down);
        bench.click("Accept This");
        QCOMPARE(bench.output("attn.a.weight"), valuesOf(other->tensor));
        QCOMPARE(bench.document.mapping()->problems, 0);
        QTRY_VERIFY(!bench.find("Alternatives"));
    }
};

QTEST_MAIN(ProvingTest)
#include "proving_test.moc"
