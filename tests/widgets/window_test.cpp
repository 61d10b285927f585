
#include "core/formats/format.h"
#include "tests/support/check.h"
#include "tests/widgets/workbench.h"
#include "widgets/convert/command_line.h"
#include "widgets/inspect/tensor_inspector.h"
#include "widgets/recipe/recipe_tabs.h"

#include <QAbstractItemModelTester>
#include <QApplication>
#include <QClipboard>
#include <QComboBox>
#include <QDir>
#include <QDropEvent>
#include <QLabel>
#include <QMenu>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QTabWidget>
#include <fmt/core.h>

using namespace tensorgraft;
using namespace tensorgraft::testing;
using enum Side;

#define VERIFY_SHOWS(bench, name, part)                                                                      \
    QTRY_VERIFY2_WITH_TIMEOUT((bench).textOf(name).contains(part), qPrintable((bench).textOf(name)), 30'000)

namespace {

using Floats = std::vector<float>;

/// Each name with a `#` once for each of three layers. A tensor counts up from 100 times its position.
NamedTensors model(const std::vector<std::pair<std::string, Shape>> &shapes)
{
    NamedTensors tensors;
    for (const auto &[pattern, shape] : shapes) {
        for (char layer = '0'; layer < (pattern.find('#') == std::string::npos ? '1' : '3'); ++layer) {
            std::string key = pattern;
            std::ranges::replace(key, '#', layer);
            tensors.emplace_back(key, counting(shape, 100.0F * static_cast<float>(tensors.size())));
        }
    }
    return tensors;
}

NamedTensors fused()
{
    return model(
        {{"blocks.#.qkv", {6}}, {"blocks.#.norm", {2}}, {"head.weight", {2, 3}}, {"head.bias", {2}}});
}

NamedTensors separate()
{
    return model({{"layers.#.query", {2}},
                  {"layers.#.key", {2}},
                  {"layers.#.value", {2}},
                  {"layers.#.ln", {2}},
                  {"classifier.weight", {2, 3}},
                  {"classifier.bias", {2}}});
}

const std::string splitRecipe = R"(tensorgraft: 1
params: {factor: 1}
rules:
  # Three in one.
  - from: blocks.<i>.qkv
    to: [layers.<i>.query, layers.<i>.key, layers.<i>.value]
    ops:
      - split: {dim: 0}
  - from: blocks.<i>.norm
    to: layers.<i>.ln
    ops:
      - repeat: {dim: 0, times: <factor>}
)";

void showTab(Workbench &bench, const QString &title)
{
    auto *tabs = qobject_cast<QTabWidget *>(bench.find("Recipe"));
    for (int tab = 0; tab < tabs->count(); ++tab) {
        if (tabs->tabText(tab) == title)
            tabs->setCurrentIndex(tab);
    }
}

void answer(Workbench &bench, const QString &title, const QString &text)
{
    bench.typeInto(title, text);
    bench.click("OK");
}

/// Adds a square of random numbers, which takes a while.
void startWriting(Workbench &bench, const QString &path, int side)
{
    bench.setRecipe(
        fmt::format("tensorgraft: 1\nrules:\n  - {{init: huge, shape: [{0}, {0}], ops: [normal]}}\n", side));
    bench.trigger("Save As…");
    bench.typeInto("Output path", path);
    bench.click("Write");
}

QStringList namesIn(const QString &folder)
{
    return QDir(folder).entryList(QDir::AllEntries | QDir::Hidden | QDir::NoDotAndDotDot);
}

QStringList topRows(const KeyView &view, int parent = 0)
{
    QStringList labels;
    for (const int id : view.keys().shownChildren(parent))
        labels << view.keys().indexOf(id).data().toString();
    return labels;
}

void attachModelTesters(Workbench &bench)
{
    for (QAbstractItemView *view : bench.window.findChildren<QAbstractItemView *>()) {
        if (view->model() && !view->accessibleName().isEmpty())
            new QAbstractItemModelTester(view->model(), view);
    }
}

} // namespace

class WindowTest : public QObject {
    Q_OBJECT

    QTemporaryDir m_home;

private slots:
    void initTestCase() { isolateSettings(m_home); }

    void oneDropLinksEveryLayerInOneUndoStep()
    {
        Workbench bench(fused(), separate());
        attachModelTesters(bench);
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
        attachModelTesters(bench);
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
        attachModelTesters(bench);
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

    void formsAndTextStayInStep()
    {
        Workbench bench(fused(), separate());
        attachModelTesters(bench);
        bench.setRecipe(splitRecipe);
        bench.select(Target, {"layers.0.key"});
        QTRY_VERIFY(bench.find("sizes"));
        bench.typeInto("sizes", "[1, 2, 3]");
        QTest::keyClick(bench.find("sizes"), Qt::Key_Return);
        bench.settle();
        QCOMPARE(bench.output("layers.0.key"), (Floats{1, 2}));
        showTab(bench, "Params");
        bench.typeInto("factor", "2");
        QTest::keyClick(bench.find("factor"), Qt::Key_Return);
        bench.settle();
        QCOMPARE(bench.output("layers.0.ln").size(), 4U);

        showTab(bench, "YAML");
        auto *editor = qobject_cast<QPlainTextEdit *>(bench.find("Recipe text"));
        VERIFY_CONTAINS(editor->toPlainText().toStdString(),
                        "params: {factor: 2}\nrules:\n  # Three in one.");
        const std::string good = bench.document.text();
        editor->moveCursor(QTextCursor::End);
        QTest::keyClicks(editor, "unmached: drop");
        bench.settle();
        VERIFY_SHOWS(bench, "Recipe error", "unmatched");
        QCOMPARE(editor->extraSelections().at(0).cursor.blockNumber(), editor->blockCount() - 1);
        QCOMPARE(bench.output("layers.0.ln").size(), 4U);
        while (bench.document.undoStack().undoText() == "Typing" && bench.document.text() != good)
            bench.trigger("Undo Typing");
        QCOMPARE(editor->toPlainText().toStdString(), good);
        QVERIFY(!bench.document.fault());
    }

    void rulesAreReorderedAndGainOps()
    {
        Workbench bench(model({{"a", {2, 2}}}), model({{"x", {2, 2}}, {"y", {2, 2}}}));
        bench.setRecipe("tensorgraft: 1\nrules:\n  - {from: a, to: x}\n  - {from: a, to: y}\n");
        bench.select(Target, {"x"});
        QTRY_VERIFY(bench.find("Add Op"));
        emit qobject_cast<QPushButton *>(bench.find("Add Op"))->menu()->aboutToShow();
        bench.trigger("permute");
        bench.typeInto("order", "[1, 0]");
        QTest::keyClick(bench.find("order"), Qt::Key_Return);
        bench.settle();
        QCOMPARE(bench.output("x"), (Floats{0, 2, 1, 3}));
        bench.trigger("Move Rule Down");
        QCOMPARE(bench.output("y"), (Floats{0, 1, 2, 3}));
        QCOMPARE(bench.statusOf(Target, "x"), Status::Missing);
    }

    void keysMoveAndTheRootChanges()
    {
        Workbench bench(
            model({{"model/a.w", {2}}, {"model/b.w", {2}}, {"model_ema/a.w", {2}}, {"model_ema/b.w", {2}}}));
        auto *root = qobject_cast<QComboBox *>(bench.find("Source root"));
        root->setCurrentText("model_ema");
        emit root->activated(root->currentIndex());
        bench.settle();
        QCOMPARE(bench.output("a.w"), (Floats{200, 201}));
        bench.select(Source, {"a.w"});
        bench.trigger("Move To…");
        answer(bench, "Move", "c");
        QCOMPARE(bench.output("c.w"), (Floats{200, 201}));
    }

    void theNextWindowHasTheLayoutAndTheRecentFiles()
    {
        Workbench first(fused());
        first.trigger("Recipe Panel");
        first.window.resize(700, 560);
        const QSize size = first.window.size();
        QVERIFY(first.window.close());

        Document document;
        MainWindow second(document);
        second.show();
        QCOMPARE(second.size(), size);
        QVERIFY(second.findChild<RecipeTabs *>()->isHidden());
        first.trigger("Recipe Panel");
        const QList<QMenu *> menus = second.findChildren<QMenu *>();
        QMenu *recent = *std::ranges::find(menus, "Open &Recent", &QMenu::title);
        emit recent->aboutToShow();
        recent->actions().at(1)->trigger();
        QTRY_COMPARE(document.path(Source), first.path("source.safetensors"));
    }

    void editsBecomeFewRules()
    {
        Workbench bench(fused());
        attachModelTesters(bench);
        bench.select(Source, {"blocks"});
        bench.trigger("Rename…");
        answer(bench, "Rename", "layers");
        QCOMPARE(bench.rules().size(), 1U);
        bench.trigger("Rename in Bulk…");
        bench.typeInto("Find", "norm");
        bench.typeInto("Replace with", "<ln>");
        bench.click("Rename");
        QCOMPARE(bench.rules().size(), 2U);
        QCOMPARE(bench.output("layers.1.<ln>"), (Floats{400, 401}));
        bench.select(Source, {"head"});
        bench.trigger("Delete");
        QCOMPARE(bench.rules().size(), 3U);
        QCOMPARE(bench.document.mapping()->plan.tensors.size(), 6U);
    }

    void editsChangeOnlyTheirTensor()
    {
        Workbench bench(fused());
        bench.select(Target, {"head.weight"});
        bench.trigger("Duplicate…");
        answer(bench, "Duplicate", "spare.weight");
        bench.select(Target, {"spare.weight"});
        bench.trigger("Apply Op…");
        bench.typeInto("order", "[1, 0]");
        bench.click("Apply");
        emit bench.window.findChild<TensorInspector *>()->cellEdited({0, 1}, -1);
        bench.settle();
        bench.trigger("float16");
        QCOMPARE(bench.output("spare.weight"), (Floats{600, -1, 601, 604, 602, 605}));
        QCOMPARE(bench.document.mapping()->plan.find("spare.weight")->tensor->dtype(), DType::Float16);
        QCOMPARE(bench.output("head.weight"), (Floats{600, 601, 602, 603, 604, 605}));

        bench.drop(Target, {"head.bias"}, Target, "blocks.1");
        QCOMPARE(bench.output("blocks.1.bias"), (Floats{700, 701}));
        bench.select(Target, {"blocks.0.norm"});
        bench.trigger("Rename…");
        answer(bench, "Rename", "blocks.0.qkv");
        VERIFY_SHOWS(bench, "Error", "blocks.0.qkv");
        QCOMPARE(bench.output("blocks.0.qkv").size(), 6U);
    }

    void valuesAndMetadataAreSavedAsTyped()
    {
        Workbench bench;
        const NodePtr weights =
            mapNode({{{"a"}, tensorNode(counting({2}))}, {{"b"}, tensorNode(counting({2}))}});
        writeCheckpoint(
            bench.path("in.pth"),
            std::make_shared<Checkpoint>(Contents{
                mapNode({{{"model"}, weights}, {{"epoch"}, valueNode(3)}, {{"note"}, valueNode("old")}})}));
        bench.document.open(Source, bench.path("in.pth"));
        bench.settle();
        for (const auto &[key, text] : {std::pair("epoch", "4"), std::pair("note", "<b>: 1 # no")}) {
            bench.select(Source, {key});
            bench.trigger("Edit Value…");
            answer(bench, "Edit Value", text);
        }
        bench.trigger("Add Metadata…");
        answer(bench, "Add Metadata", "author");
        answer(bench, "Edit Metadata", "12");
        QCOMPARE(bench.document.mapping()->plan.output.metadata, (Metadata{{"author", "12"}}));

        bench.trigger("Save As…");
        bench.typeInto("Output path", bench.path("out.pth"));
        bench.click("Write");
        VERIFY_SHOWS(bench, "Conversion status", "Wrote");
        const CheckpointPtr saved = openCheckpoint(bench.path("out.pth").toStdString());
        QCOMPARE(saved->find("epoch")->node->value, Value(4));
        QCOMPARE(saved->find("note")->node->value, Value("<b>: 1 # no"));
        QVERIFY(saved->find("model/b"));
    }

    void convertingNeverReplacesOnEnterOrRunsWithProblems()
    {
        Workbench bench(fused(), separate());
        bench.trigger("Convert…");
        VERIFY_SHOWS(bench, "Conversion status", "14 problems");
        QVERIFY(!bench.find("Write"));
        bench.document.closeTarget();
        writeCheckpoint(bench.path("there.safetensors"), checkpointOf(model({{"old", {1}}})));
        bench.typeInto("Output path", bench.path("there.safetensors"));
        QTest::keyClick(bench.find("Output path"), Qt::Key_Return);
        VERIFY_SHOWS(bench, "Conversion status", "This replaces");
        QVERIFY(openCheckpoint(bench.path("there.safetensors").toStdString())->find("old"));
        bench.click("Replace");
        VERIFY_SHOWS(bench, "Conversion status", "Wrote");
        QVERIFY(openCheckpoint(bench.path("there.safetensors").toStdString())->find("head.bias"));
    }

    void aCancelledConversionLeavesNothing()
    {
        Workbench bench(fused());
        startWriting(bench, bench.path("huge.safetensors"), 40'000);
        VERIFY_SHOWS(bench, "Conversion status", " left");
        bench.click("Cancel");
        VERIFY_SHOWS(bench, "Conversion status", "Cancelled");
        QCOMPARE(namesIn(bench.path("")), QStringList{"source.safetensors"});
    }

    void aConversionOutlastsItsFileAndItsRecipe()
    {
        Workbench bench(fused());
        writeCheckpoint(bench.path("other.safetensors"), checkpointOf(separate()));
        startWriting(bench, bench.path("out.safetensors"), 6000);
        bench.document.open(Source, bench.path("other.safetensors"));
        bench.document.newRecipe();
        QTRY_VERIFY_WITH_TIMEOUT(QFile::exists(bench.path("out.safetensors")), 60'000);
        const CheckpointPtr written = openCheckpoint(bench.path("out.safetensors").toStdString());
        QCOMPARE(valuesOf(written->find("head.bias")->tensor()), (Floats{700, 701}));
        QVERIFY(written->find("huge") && !written->find("layers.0.ln"));
    }

    void aWindowThatWritesStaysOpenAndEndsCleanly()
    {
        const QTemporaryDir folder;
        {
            Workbench bench(fused());
            startWriting(bench, folder.filePath("huge.safetensors"), 40'000);
            VERIFY_SHOWS(bench, "Conversion status", " left");
            QVERIFY(!bench.window.close());
            VERIFY_SHOWS(bench, "Closing", "still being written");
        }
        QCOMPARE(namesIn(folder.path()), QStringList());
    }

    void theCommandLineQuotesItsPaths()
    {
        Workbench bench(fused());
        QCOMPARE(commandLineFor(bench.document, "/it's $here.pth", "cpu"),
                 "tensorgraft convert " + bench.path("source.safetensors") +
                     R"( --keep-rest --device cpu -o '/it'\''s $here.pth')");
        bench.setRecipe(splitRecipe);
        bench.trigger("Copy Command Line");
        QVERIFY(QApplication::clipboard()->text().contains(" --recipe recipe.yaml "));
        VERIFY_SHOWS(bench, "Command line", "not saved");
    }

    void droppedFilesOpenAndBadOnesSayWhy()
    {
        Workbench bench(fused());
        const auto dropFile = [&](const QString &path) {
            QMimeData data;
            data.setUrls({QUrl::fromLocalFile(path)});
            QWidget *viewport = bench.view(Target).viewport();
            QDragEnterEvent enter({20, 20}, Qt::CopyAction, &data, Qt::LeftButton, {});
            QDropEvent release({20, 20}, Qt::CopyAction, &data, Qt::LeftButton, {});
            QApplication::sendEvent(viewport, &enter);
            QApplication::sendEvent(viewport, &release);
            bench.settle();
        };
        dropFile(bench.path("<b>absent.pth"));
        VERIFY_SHOWS(bench, "Error", "<b>absent.pth");
        QCOMPARE(qobject_cast<QLabel *>(bench.find("Error"))->textFormat(), Qt::PlainText);
        writeCheckpoint(bench.path("other.safetensors"), checkpointOf(separate()));
        dropFile(bench.path("other.safetensors"));
        QCOMPARE(bench.document.path(Target), bench.path("other.safetensors"));
        QVERIFY(!bench.find("Error"));
    }

    void aChangedFileIsOfferedForReloading()
    {
        Workbench bench(fused());
        writeCheckpoint(bench.path("source.safetensors"), checkpointOf(separate()));
        bench.click("Reload");
        QCOMPARE(bench.output("layers.0.query"), (Floats{0, 1}));
    }

    void anUnsavedRecipeIsNotLostUnasked()
    {
        Workbench bench(fused(), separate());
        bench.setRecipe(splitRecipe);
        QVERIFY(!bench.window.close());
        bench.click("Cancel");
        QVERIFY(bench.window.isVisible());
        bench.document.saveRecipe(bench.path("absent/r.yaml"));
        VERIFY_SHOWS(bench, "Error", "cannot save");
        QVERIFY(bench.document.isModified());
        bench.document.saveRecipe(bench.path("r.yaml"));
        bench.settle();
        bench.trigger("New Recipe");
        QVERIFY(bench.rules().empty());
        bench.document.openRecipe(bench.path("r.yaml"));
        bench.settle();
        QCOMPARE(bench.document.text(), splitRecipe);
        QVERIFY(bench.window.close());
    }
};

QTEST_MAIN(WindowTest)
#include "window_test.moc"
