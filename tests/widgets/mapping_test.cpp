#include "core/ops/op.h"
#include "core/ops/presets.h"
#include "tests/support/check.h"
#include "tests/widgets/toy_models.h"
#include "tests/widgets/workbench.h"
#include "widgets/common/theme.h"

#include <QComboBox>
#include <QListWidget>

using namespace tensorgraft;
using namespace tensorgraft::testing;
using enum Side;

namespace {

QStringList topRows(const KeyView &view, int parent = 0)
{
    QStringList labels;
    for (const int id : view.keys().shownChildren(parent))
        labels << view.keys().indexOf(id).data().toString();
    return labels;
}

void clickRow(Workbench &bench, Side side, const std::string &key, Qt::KeyboardModifiers modifiers = {})
{
    KeyView &view = bench.view(side);
    QTest::mouseClick(view.viewport(), Qt::LeftButton, modifiers,
                      view.visualRect(view.keys().indexOf(bench.idOf(side, key))).center());
}

/// Moves the first part of the open dialog down by one.
void swapFirstParts(Workbench &bench)
{
    bench.click("Later");
    bench.click("Use This Order");
}

void choose(Workbench &bench, const QString &field, const QString &text)
{
    auto *combo = qobject_cast<QComboBox *>(bench.find(field));
    combo->setCurrentText(text);
    emit combo->activated(combo->currentIndex());
    bench.settle();
}

NamedTensors attention()
{
    return model({{"key", {2}}, {"query", {2}}, {"value", {2}}});
}

} // namespace

class MappingTest : public QObject {
    Q_OBJECT

    QTemporaryDir m_home;

private slots:
    void initTestCase() { isolateSettings(m_home); }

    void oneDropLinksEveryLayerInOneUndoStep()
    {
        Workbench bench(fused(), separate());
        bench.attachModelTesters();
        QCOMPARE(bench.textOf("missing"), "14 missing");
        QVERIFY(bench.drop(Source, {"blocks.0.norm"}, Target, "layers.0.ln"));
        QCOMPARE(bench.output("layers.2.ln"), (Floats{500, 501}));
        QCOMPARE(bench.textOf("mapped"), "3 mapped");
        VERIFY_SHOWS(bench, "Link status", "in 3 layers");
        QCOMPARE(bench.document.undoStack().count(), 1);
        bench.trigger("Undo Link");
        QCOMPARE(bench.statusOf(Target, "layers.2.ln"), Status::Missing);
        QVERIFY(!bench.document.isModified());
    }

    void aPartStandsForItsWholeWeight()
    {
        Workbench bench(
            {{"a.weight_orig", counting({2, 2}, 1)}, {"a.weight_mask", floats({2, 2}, {1, 0, 0, 1})}},
            {{"b.weight", counting({2, 2})}});
        QVERIFY(bench.drop(Source, {"a.weight_mask"}, Target, "b.weight"));
        QCOMPARE(bench.output("b.weight"), (Floats{1, 0, 0, 4}));
        QCOMPARE(bench.statusOf(Source, "a.weight_orig"), Status::Transformed);
        bench.trigger("Undo Link");
        bench.trigger("Auto-match");
        QTRY_COMPARE(bench.statusOf(Source, "a.weight_mask"), Status::Suggested);
        bench.trigger("Accept All");
        QCOMPARE(bench.output("b.weight"), (Floats{1, 0, 0, 4}));
    }

    void aDropCanBeNarrowedToItsKey()
    {
        Workbench bench(fused(), separate());
        bench.drop(Target, {"layers.0.ln"}, Source, "blocks.0.norm");
        bench.click("Only These Keys");
        QCOMPARE(bench.output("layers.0.ln"), (Floats{300, 301}));
        QCOMPARE(bench.statusOf(Target, "layers.1.ln"), Status::Missing);
        QCOMPARE(bench.document.undoStack().index(), 1);
    }

    void aSplitAndAFuseFollowTheOrderOfSelection()
    {
        const std::vector<std::string> parts{"layers.0.value", "layers.0.query", "layers.0.key"};
        Workbench split(fused(), separate());
        split.select(Target, parts);
        split.drop(Source, {"blocks.0.qkv"}, Target, "layers.0.key");
        QCOMPARE(split.output("layers.1.value"), (Floats{100, 101}));
        QCOMPARE(split.output("layers.1.key"), (Floats{104, 105}));
        VERIFY_SHOWS(split, "Link status", "In order: value, query");

        Workbench fuse(separate(), fused());
        fuse.select(Target, {"blocks.0.qkv"});
        fuse.select(Source, parts);
        fuse.trigger("Link");
        QCOMPARE(fuse.output("blocks.1.qkv"), (Floats{700, 701, 100, 101, 400, 401}));
    }

    void noWayToSelectJoinsOrSplitsByTheAlphabet_data()
    {
        QTest::addColumn<QString>("way");
        QTest::addColumn<bool>("splits");
        for (const char *way : {"shift down", "shift up", "keys down", "keys up", "all", "ctrl"}) {
            QTest::addRow("%s, join", way) << way << false;
            QTest::addRow("%s, split", way) << way << true;
        }
    }

    void noWayToSelectJoinsOrSplitsByTheAlphabet()
    {
        QFETCH(QString, way);
        QFETCH(bool, splits);
        const NamedTensors whole = model({{"qkv", {6}}});
        Workbench bench(splits ? whole : attention(), splits ? attention() : whole);
        const Side side = splits ? Target : Source;
        bench.select(opposite(side), {"qkv"});
        const bool goesUp = way.endsWith("up");
        clickRow(bench, side, goesUp ? "value" : "key");
        if (way.startsWith("shift"))
            clickRow(bench, side, goesUp ? "key" : "value", Qt::ShiftModifier);
        if (way == "all")
            QTest::keyClick(&bench.view(side), Qt::Key_A, Qt::ControlModifier);
        for (const char *key : {"query", "value"}) {
            if (way.startsWith("keys"))
                QTest::keyClick(&bench.view(side), goesUp ? Qt::Key_Up : Qt::Key_Down, Qt::ShiftModifier);
            if (way == "ctrl")
                clickRow(bench, side, key, Qt::ControlModifier);
        }
        VERIFY_SHOWS(bench, "Link status", "In order: query, key, value");
        const KeyView &view = bench.view(side);
        QCOMPARE(inOrder(view.selectedParts(), view.shownOrder()).front(), bench.idOf(side, "query"));
        bench.trigger("Link");
        QCOMPARE(bench.output(splits ? "key" : "qkv"),
                 (splits ? Floats{2, 3} : Floats{100, 101, 0, 1, 200, 201}));
        QCOMPARE(bench.document.mapping()->problems, 0);
    }

    void theOrderCanBeChangedBeforeAndAfterTheLink()
    {
        Workbench bench(attention(), model({{"qkv", {6}}}));
        bench.select(Target, {"qkv"});
        bench.select(Source, {"key", "query", "value"});
        bench.click("Change Order…");
        swapFirstParts(bench);
        VERIFY_SHOWS(bench, "Link status", "In order: key, query, value");
        bench.trigger("Link");
        QCOMPARE(bench.output("qkv"), (Floats{0, 1, 100, 101, 200, 201}));
        bench.click("Change Order…");
        swapFirstParts(bench);
        QCOMPARE(bench.output("qkv"), (Floats{100, 101, 0, 1, 200, 201}));
        bench.select(Target, {"qkv"});
        bench.trigger("Order of Parts…");
        swapFirstParts(bench);
        QCOMPARE(bench.output("qkv"), (Floats{0, 1, 100, 101, 200, 201}));
        QCOMPARE(bench.document.undoStack().count(), 3);
    }

    void anOrderThatNoNameStatesIsNotReady()
    {
        Workbench bench(model({{"left", {2}}, {"right", {2}}}), model({{"both", {4}}}));
        bench.drop(Source, {"left", "right"}, Target, "both");
        QCOMPARE(bench.document.mapping()->problems, 1);
        QCOMPARE(bench.document.mapping()->diagnostics.front().kind, "doubt");
        bench.click("The Order Is Right");
        QCOMPARE(bench.document.mapping()->problems, 0);
        QCOMPARE(bench.output("both"), (Floats{0, 1, 100, 101}));
    }

    void aPresetSetsTheArgumentsThatItStandsFor()
    {
        Workbench bench(model({{"pos", {1, 4, 2}}}), model({{"pos", {1, 9, 2}}}));
        bench.setRecipe("tensorgraft: 1\nrules:\n  - from: pos\n    ops:\n      - resize_pos_embed: "
                        "{prefix_tokens: 0, mode: bicubic, align_corners: false, antialias: false}\n");
        bench.select(Target, {"pos"});
        QTRY_VERIFY(bench.find("preset"));
        const auto arguments = [&] { return bench.rules().front().ops.front().arguments; };
        for (const std::string &preset : findOp("resize_pos_embed").findArgument("preset")->choices) {
            choose(bench, "preset", QString::fromStdString(preset));
            for (const Field &setting : argumentsOfPreset("resize_pos_embed", preset))
                QCOMPARE(arguments().at(setting.name), setting.value);
            QCOMPARE(bench.document.mapping()->problems, 0);
        }
        choose(bench, "mode", "bicubic");
        QVERIFY(!arguments().find("preset") && arguments().at("align_corners").asBool());
        QCOMPARE(bench.document.mapping()->problems, 0);
    }

    void enterAndDownLeaveTheSearchForWhatItFound()
    {
        for (const Qt::Key key : {Qt::Key_Return, Qt::Key_Down}) {
            Workbench bench(fused(), separate());
            bench.typeInto("Search", "classifier.weight");
            QTest::keyClick(bench.find("Search"), key);
            QCOMPARE(bench.window.focusWidget(), &bench.view(Target));
            QCOMPARE(bench.window.workspace().map().currentNode()->key, "classifier.weight");
        }
    }

    void theFocusShowsInBothThemes()
    {
        for (const Theme theme : {Theme::Dark, Theme::Light}) {
            applyTheme(theme);
            Workbench bench(fused(), separate());
            bench.window.activateWindow();
            QVERIFY(QTest::qWaitForWindowActive(&bench.window));
            const auto edgeOf = [&](Side side) {
                return bench.view(side).viewport()->grab().toImage().pixelColor(
                    0, bench.view(side).viewport()->height() - 2);
            };
            bench.view(Source).setFocus();
            for (const Side side : {Target, Source}) {
                bench.trigger("Go to Other Tree");
                QVERIFY(std::abs(edgeOf(side).lightness() - edgeOf(opposite(side)).lightness()) > 100);
            }
        }
    }

    void theOnlyTreeIsTheOtherOne()
    {
        Workbench bench(fused());
        bench.window.activateWindow();
        QVERIFY(QTest::qWaitForWindowActive(&bench.window));
        bench.trigger("Search");
        QVERIFY(!bench.view(Target).hasFocus());
        bench.trigger("Go to Other Tree");
        QVERIFY(bench.view(Target).hasFocus());
    }

    void aGroupLinksItsChildren()
    {
        Workbench bench(fused(), separate());
        QVERIFY(!bench.drop(Source, {"head"}, Source, "blocks"));
        bench.drop(Source, {"head"}, Target, "classifier");
        QCOMPARE(bench.statusOf(Target, "classifier"), Status::Mapped);
        QCOMPARE(bench.output("classifier.bias"), (Floats{700, 701}));
    }

    void aSecondDropAsksBeforeReplacing()
    {
        Workbench bench(model({{"a", {2}}, {"b", {2}}}), model({{"x", {2}}, {"y", {2}}}));
        bench.drop(Source, {"a"}, Target, "x");
        bench.drop(Source, {"b"}, Target, "x");
        QCOMPARE(bench.output("x"), (Floats{0, 1}));
        bench.click("Replace");
        QCOMPARE(bench.output("x"), (Floats{100, 101}));
        QCOMPARE(bench.statusOf(Source, "a"), Status::Unused);
        bench.drop(Source, {"b"}, Target, "y");
        bench.click("Fill Both");
        QCOMPARE(bench.output("y"), bench.output("x"));
        QCOMPARE(bench.document.mapping()->problems, 1);
        QCOMPARE(bench.document.mapping()->diagnostics.front().kind, "unused");
    }

    void aLinkRetiresTheKeepThatItReplaces()
    {
        Workbench bench(model({{"a", {2}}}), model({{"x", {2}}}));
        bench.setRecipe("tensorgraft: 1\nrules:\n  - keep: x\n");
        bench.drop(Source, {"a"}, Target, "x");
        QCOMPARE(bench.output("x"), (Floats{0, 1}));
        QCOMPARE(bench.document.mapping()->problems, 0);
    }

    void aMismatchOffersItsFix()
    {
        Workbench bench(model({{"w", {2, 3}}, {"head", {5}}}), model({{"w", {3, 2}}, {"head", {2}}}));
        bench.trigger("Next Problem");
        VERIFY_SHOWS(bench, "Link status", "head: the target needs [2]");
        bench.click("Keep Target's");
        QCOMPARE(bench.output("head"), (Floats{100, 101}));
        bench.trigger("Next Problem");
        bench.click("Fix");
        QCOMPARE(bench.output("w"), (Floats{0, 3, 1, 4, 2, 5}));
        QCOMPARE(bench.document.mapping()->problems, 0);
    }

    void unlinkingOnePartLeavesTheOthers()
    {
        Workbench bench(fused(), separate());
        bench.setRecipe(splitRecipe);
        bench.trigger("Fold Identical Layers");
        bench.select(Target, {"layers.1.key"});
        bench.trigger("Unlink");
        QCOMPARE(bench.statusOf(Target, "layers.1.key"), Status::Missing);
        QCOMPARE(bench.output("layers.1.query"), (Floats{100, 101}));
        QCOMPARE(bench.output("layers.1.value"), (Floats{104, 105}));
        QCOMPARE(bench.output("layers.2.key"), (Floats{202, 203}));
    }

    void suggestionsWaitToBeAccepted()
    {
        Workbench bench(fused(), separate());
        bench.attachModelTesters();
        bench.drop(Source, {"head"}, Target, "classifier");
        bench.trigger("Auto-match");
        QTRY_COMPARE(bench.statusOf(Target, "layers.0.ln"), Status::Suggested);
        QVERIFY(bench.output("layers.0.ln").empty());
        bench.select(Target, {"layers.0.ln"});
        bench.click("Reject");
        bench.trigger("Accept All");
        QCOMPARE(bench.output("layers.2.key"), (Floats{202, 203}));
        QCOMPARE(bench.statusOf(Target, "layers.0.ln"), Status::Missing);
        QCOMPARE(bench.statusOf(Target, "classifier"), Status::Mapped);
    }

    void layersFoldOnlyWhileTheyAgree()
    {
        Workbench bench(fused(), separate());
        QCOMPARE(topRows(bench.view(Source), bench.idOf(Source, "blocks")), QStringList{"0…2"});
        bench.setRecipe("tensorgraft: 1\nrules:\n  - drop: blocks.2.norm\n");
        QCOMPARE(topRows(bench.view(Source), bench.idOf(Source, "blocks")), (QStringList{"0…1", "2"}));
        bench.select(Source, {"blocks.0.qkv"});
        bench.trigger("Leave Out of the Source");
        QCOMPARE(bench.document.mapping()->plan.dropped.size(), 3U);
        QCOMPARE(bench.statusOf(Source, "blocks.2.qkv"), Status::Unused);
    }

    void filtersAndSearchNarrowTheTrees()
    {
        Workbench bench(fused(), separate());
        bench.attachModelTesters();
        bench.select(Source, {"head.weight"});
        bench.typeInto("Search", "FP32 2x3");
        QTRY_COMPARE(topRows(bench.view(Target)), QStringList{"classifier"});
        QCOMPARE(topRows(bench.view(Source), bench.idOf(Source, "head")), QStringList{"weight"});
        bench.typeInto("Search", "");
        QTRY_VERIFY(topRows(bench.view(Source)).contains("blocks"));
        QCOMPARE(bench.window.map().currentNode()->key, "head.weight");
        bench.click("unused");
        QVERIFY(topRows(bench.view(Target)).isEmpty());
        QCOMPARE(topRows(bench.view(Source)).size(), 2);
    }

    void longListsComeInRunsAndNaturalOrder()
    {
        std::vector<KeyNode> leaves;
        for (int i = 2500; i > 0; --i)
            leaves.push_back({"t" + std::to_string(i), KeyNode::Kind::Tensor});
        const KeyTree tree(leaves);
        QCOMPARE(tree.childrenOf(0).size(), 3U);
        QCOMPARE(tree[tree.childrenOf(0)[1]].label, "t1001 … t2000");
        QCOMPARE(tree[0].leaves, 2500);
    }
};

QTEST_MAIN(MappingTest)
#include "mapping_test.moc"
