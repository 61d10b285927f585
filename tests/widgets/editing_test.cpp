#include "core/formats/format.h"
#include "tests/support/check.h"
#include "tests/widgets/toy_models.h"
#include "tests/widgets/workbench.h"
#include "widgets/inspect/tensor_inspector.h"

#include <QComboBox>
#include <QMenu>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QTabWidget>

using namespace tensorgraft;
using namespace tensorgraft::testing;
using enum Side;

namespace {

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

} // namespace

class EditingTest : public QObject {
    Q_OBJECT

    QTemporaryDir m_home;

private slots:
    void initTestCase() { isolateSettings(m_home); }

    void formsAndTextStayInStep()
    {
        Workbench bench(fused(), separate());
        bench.attachModelTesters();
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

    void aTableOfRenamesIsEditedInItsForm()
    {
        Workbench bench(model({{"a.w", {2}}}), model({{"b.w", {2}}, {"b.wx", {2}}}));
        bench.setRecipe("tensorgraft: 1\nrules:\n  - rename: {a.: b., w: w}\n");
        bench.select(Target, {"b.w"});
        QTRY_VERIFY(bench.find("rename"));
        auto *table = qobject_cast<QPlainTextEdit *>(bench.find("rename"));
        table->moveCursor(QTextCursor::End);
        QTest::keyClicks(table, "x");
        QTest::keyClick(table, Qt::Key_Return);
        bench.settle();
        QCOMPARE(bench.output("b.wx"), (Floats{0, 1}));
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

    void editsBecomeFewRules()
    {
        Workbench bench(fused());
        bench.attachModelTesters();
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

    void aRenamedGroupStaysOpenAndSelected()
    {
        Workbench bench(fused());
        bench.select(Target, {"blocks.1.qkv"});
        bench.select(Target, {"blocks"});
        bench.trigger("Rename…");
        answer(bench, "Rename", "layers");
        QCOMPARE(bench.view(Target).currentId(), bench.idOf(Target, "layers"));
        QVERIFY(bench.view(Target).isOpen(bench.idOf(Target, "layers")));
        QVERIFY(bench.view(Target).isOpen(bench.idOf(Target, "layers.1")));
        QVERIFY(!bench.view(Target).isOpen(bench.idOf(Target, "layers.2")));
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
};

QTEST_MAIN(EditingTest)
#include "editing_test.moc"
