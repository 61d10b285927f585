#include "core/edit/source_edits.h"
#include "core/jobs/merge_preview.h"
#include "tests/support/check.h"
#include "tests/widgets/toy_models.h"
#include "tests/widgets/workbench.h"
#include "widgets/convert/command_line.h"
#include "widgets/convert/convert_bar.h"
#include "widgets/merge/curve_editor.h"

#include <QApplication>
#include <QComboBox>
#include <QDir>
#include <QDoubleSpinBox>
#include <QMessageBox>
#include <QProcess>
#include <QSemaphore>

using namespace tensorgraft;
using namespace tensorgraft::testing;
using enum Side;

namespace {

void writeText(const QString &path, const QByteArray &text)
{
    QFile file(path);
    QVERIFY(file.open(QIODevice::WriteOnly) && file.write(text) == text.size());
}

QByteArray bytesOf(const QString &path)
{
    QFile file(path);
    return file.open(QIODevice::ReadOnly) ? file.readAll() : QByteArray();
}

/// Three layers and a head, all of one value.
NamedTensors filledWith(float value)
{
    NamedTensors tensors;
    for (const char *key :
         {"layers.0.proj.weight", "layers.1.proj.weight", "layers.2.proj.weight", "head.weight"})
        tensors.emplace_back(key, floats({2, 2}, Floats(4, value)));
    return tensors;
}

QString writeModel(const Workbench &bench, const QString &name, const NamedTensors &tensors)
{
    writeCheckpoint(bench.path(name + ".safetensors"), checkpointOf(tensors));
    return bench.path(name + ".safetensors");
}

/// A PEFT folder that adds `change` to every element of each layer.
QString writeAdapter(const Workbench &bench, const QString &name, float change)
{
    NamedTensors halves;
    for (const char *layer : {"0", "1", "2"}) {
        const std::string module = std::string("base_model.model.layers.") + layer + ".proj";
        halves.emplace_back(module + ".lora_A.weight", floats({1, 2}, {1, 1}));
        halves.emplace_back(module + ".lora_B.weight", floats({2, 1}, {change, change}));
    }
    QDir().mkpath(bench.path(name));
    writeCheckpoint(bench.path(name + "/adapter_model.safetensors"), checkpointOf(halves));
    writeText(bench.path(name + "/adapter_config.json"),
              R"({"peft_type": "LORA", "r": 1, "lora_alpha": 1, "target_modules": ["proj"]})");
    return bench.path(name);
}

void dropFiles(Workbench &bench, const QStringList &paths)
{
    const KeyView &tree = bench.view(bench.view(Source).isVisible() ? Source : Target);
    bench.window.workspace().dropFiles(paths, tree.mapToGlobal(QPoint(20, 40)));
    bench.settle();
}

void merge(Workbench &bench, const QString &path)
{
    dropFiles(bench, {path});
    bench.click("Merge It");
}

void setNumber(Workbench &bench, const QString &name, const QString &typed)
{
    auto *field = qobject_cast<QDoubleSpinBox *>(bench.find(name));
    QVERIFY2(field, qPrintable(name));
    field->selectAll();
    QTest::keyClicks(field, typed);
    QTest::keyClick(field, Qt::Key_Tab);
    field->interpretText();
    bench.settle();
}

void choose(Workbench &bench, const QString &name, const QString &item)
{
    auto *box = qobject_cast<QComboBox *>(bench.find(name));
    QVERIFY2(box && box->findText(item) >= 0, qPrintable(name));
    box->setCurrentText(item);
    emit box->activated(box->currentIndex());
    bench.settle();
}

float valueOf(const Workbench &bench, int layer)
{
    return bench.output("layers." + std::to_string(layer) + ".proj.weight").at(0);
}

void retype(Workbench &bench, const QString &before, const QString &after)
{
    QString text = QString::fromStdString(bench.document.text());
    QVERIFY2(text.contains(before), qPrintable(text));
    bench.setRecipe(text.replace(before, after).toStdString());
}

/// Empty while nothing is asked.
QString question()
{
    const auto *box = qobject_cast<QMessageBox *>(QApplication::activeModalWidget());
    return box ? box->text() : QString();
}

/// Runs the copied command line, and returns its status.
int replay(const Workbench &bench, const QString &output)
{
    QProcess shell;
    shell.setWorkingDirectory(bench.path(""));
    shell.start("sh", {"-c", QCoreApplication::applicationDirPath() + '/' +
                                 commandLineFor(bench.document, {output.toStdString()})});
    return shell.waitForFinished(120'000) ? shell.exitCode() : -1;
}

void verifyReplays(Workbench &bench, const QString &start)
{
    QVERIFY2(commandLineFor(bench.document, {"x"}).startsWith(start),
             qPrintable(commandLineFor(bench.document, {"x"})));
    QFile::remove(bench.path("window.safetensors"));
    QFile::remove(bench.path("shell.safetensors"));
    bench.window.workspace().convertBar().open();
    bench.typeInto("Output path", bench.path("window.safetensors"));
    bench.click("Write");
    VERIFY_SHOWS(bench, "Conversion status", "Wrote");
    QCOMPARE(replay(bench, "shell.safetensors"), 0);
    QCOMPARE(bytesOf(bench.path("shell.safetensors")), bytesOf(bench.path("window.safetensors")));
    bench.click("Close");
}

} // namespace

class MergingTest : public QObject {
    Q_OBJECT

    QTemporaryDir m_home;

private slots:
    void initTestCase() { isolateSettings(m_home); }

    void aDroppedAdapterIsOfferedWithItsStrength()
    {
        Workbench bench(filledWith(1));
        const std::string blank = bench.document.text();
        dropFiles(bench, {writeAdapter(bench, "style", 4)});
        VERIFY_SHOWS(bench, "Merge offer", "style is an adapter");
        QCOMPARE(valueOf(bench, 0), 1);
        setNumber(bench, "Strength", "0,5");
        bench.click("Merge It");
        QCOMPARE(valueOf(bench, 0), 3);
        QCOMPARE(bench.document.undoStack().count(), 1);
        QCOMPARE(bench.statusOf(Target, "layers.0.proj.weight"), Status::Transformed);
        QCOMPARE(bench.statusOf(Target, "head.weight"), Status::Mapped);
        bench.select(Target, {"layers.1.proj.weight"});
        VERIFY_SHOWS(bench, "Merge preview", "200% from the base");

        merge(bench, writeAdapter(bench, "tools", 8));
        setNumber(bench, "Strength of tools", "-0.25");
        setNumber(bench, "Strength of style", "-2");
        QCOMPARE(valueOf(bench, 2), -9);
        verifyReplays(bench, "tensorgraft lora merge");
        bench.click("Remove style");
        QCOMPARE(valueOf(bench, 2), -1);
        bench.document.undoStack().undo();
        bench.settle();
        QCOMPARE(valueOf(bench, 2), -9);
        bench.click("Remove tools");
        bench.click("Remove style");
        QCOMPARE(bench.document.text(), blank);
        QCOMPARE(valueOf(bench, 2), 1);
    }

    void aNumberIsTakenWholeOrNotAtAll()
    {
        Workbench bench(filledWith(1));
        dropFiles(bench, {writeAdapter(bench, "style", 4)});
        QTRY_VERIFY(bench.find("Merge It"));
        QTest::keyClicks(bench.find("Strength"), "1/2");
        QTest::keyClick(bench.find("Strength"), Qt::Key_Return);
        bench.click("Merge It");
        for (const auto &[typed, meant] : {std::pair("1e-3", 1e-3), {"0.00005", 5e-5}, {"-5E-2", -0.05}}) {
            for (const char *text : {typed, "1/2", "150", "1e-12", "nan"}) {
                setNumber(bench, "Strength of style", text);
                QCOMPARE(strengthsOf(bench.document.mapping()->request), std::vector{meant});
            }
        }
    }

    void aBaseAndItsAdapterMayBeDroppedTogether()
    {
        Workbench bench;
        dropFiles(bench, {writeAdapter(bench, "style", 4), writeModel(bench, "base", filledWith(1))});
        bench.click("Merge It");
        QCOMPARE(valueOf(bench, 0), 5);
        QVERIFY(bench.document.path(Target).isEmpty());
    }

    void aWeightInPartsIsOneRowThatUnfolds()
    {
        Workbench bench(filledWith(1));
        bench.attachModelTesters();
        merge(bench, writeAdapter(bench, "style", 4));
        const KeyModel &keys = bench.view(Source).keys();
        const int weight = keys.tree()[bench.idOf(Source, "layers.0.proj.weight")].parent;
        QCOMPARE(keys.tree()[weight].kind, KeyNode::Kind::Weight);
        QCOMPARE(keys.indexOf(weight).siblingAtColumn(KeyModel::ShapeColumn).data(), "2×2");
        QCOMPARE(keys.indexOf(weight).siblingAtColumn(KeyModel::DTypeColumn).data(), "LoRA");
        QVERIFY(!bench.view(Source).isOpen(weight));
        std::vector<std::string> labels;
        for (const int part : keys.tree().childrenOf(weight))
            labels.push_back(keys.tree()[part].label);
        QCOMPARE(labels, (std::vector<std::string>{"weight", "lora_A.weight", "lora_B.weight"}));
        QCOMPARE(keys.mapped().rows[weight].lastTwin,
                 keys.tree()[bench.idOf(Source, "layers.2.proj.weight")].parent);
    }

    void aWeightInPartsIsLinkedByItsRow()
    {
        Workbench bench({{"conv.weight_g", floats({1, 1}, {10})}, {"conv.weight_v", floats({1, 2}, {3, 4})}},
                        {{"fc.weight", floats({1, 2}, {0, 0})}});
        const KeyTree &tree = bench.document.mapping()->tree(Source);
        bench.view(Source).select(tree[bench.idOf(Source, "conv.weight_g")].parent);
        bench.select(Target, {"fc.weight"});
        bench.trigger("Link");
        QCOMPARE(bench.output("fc.weight"), (Floats{6, 8}));
    }

    void aCurveIsDraggedInOneUndoStep()
    {
        Workbench bench(filledWith(2));
        merge(bench, writeModel(bench, "other", filledWith(10)));
        QCOMPARE(valueOf(bench, 0), 6);
        verifyReplays(bench, "tensorgraft merge");
        choose(bench, "Merge method", "task_arithmetic");
        setNumber(bench, "m1 weight", "0.5");
        bench.select(Target, {"layers.2.proj.weight"});
        VERIFY_SHOWS(bench, "Merge preview", "200% from m0, 40% from m1");

        const int steps = bench.document.undoStack().count();
        auto *curve = qobject_cast<CurveEditor *>(bench.find("Curve"));
        QCOMPARE(curve->curve().size(), 3U);
        const auto moveTo = [&](double value) {
            const QPointF place = curve->placeOf(2, value);
            QMouseEvent move(QEvent::MouseMove, place, curve->mapToGlobal(place), Qt::NoButton,
                             Qt::LeftButton, {});
            QApplication::sendEvent(curve, &move);
        };
        QTest::mousePress(curve, Qt::LeftButton, {}, curve->placeOf(2, 0.5).toPoint());
        moveTo(1);
        VERIFY_SHOWS(bench, "Merge preview", "400% from m0, 0% from m1");
        moveTo(1.25);
        moveTo(1.5);
        QTest::mouseRelease(curve, Qt::LeftButton, {}, curve->placeOf(2, 1.5).toPoint());
        bench.settle();
        QCOMPARE((Floats{valueOf(bench, 0), valueOf(bench, 1), valueOf(bench, 2)}), (Floats{6, 6, 14}));
        QCOMPARE(bench.document.undoStack().count(), steps + 1);
        verifyReplays(bench, "tensorgraft merge");
        bench.document.undoStack().undo();
        bench.settle();
        QCOMPARE(valueOf(bench, 2), 6);
        QCOMPARE(curve->curve(), (CurveEditor::Curve{0.5, 0.5, 0.5}));
    }

    void everyMethodGivesTheBytesOfItsCommand()
    {
        Workbench bench(filledWith(2));
        merge(bench, writeModel(bench, "a", filledWith(10)));
        choose(bench, "Merge method", "slerp");
        verifyReplays(bench, "tensorgraft merge");
        merge(bench, writeModel(bench, "b", filledWith(-3)));
        QCOMPARE(valueOf(bench, 0), 3);
        setNumber(bench, "m2 weight", "-0.5");
        bench.window.workspace().convertBar().open();
        choose(bench, "Output dtype", "bfloat16");
        for (const char *method : {"linear", "task_arithmetic", "ties", "dare_linear", "dare_ties", "della",
                                   "della_linear", "model_stock"}) {
            choose(bench, "Merge method", method);
            if (bench.find("m1 density"))
                setNumber(bench, "m1 density", "0.6");
            if (bench.find("m1 epsilon"))
                setNumber(bench, "m2 density", "0.5");
            if (QString(method) == "ties")
                bench.click("normalize");
            verifyReplays(bench, "tensorgraft merge");
        }
    }

    void aRemovedModelTakesItsSettingsAlong()
    {
        Workbench bench(filledWith(2));
        merge(bench, writeModel(bench, "a", filledWith(100)));
        merge(bench, writeModel(bench, "b", filledWith(10)));
        setNumber(bench, "m2 weight", "3");
        bench.click("Remove a.safetensors");
        QCOMPARE(valueOf(bench, 0), 8);
        bench.click("Remove b.safetensors");
        QCOMPARE(valueOf(bench, 0), 2);
        QVERIFY(bench.document.isBlank());
    }

    void theRecipeStopsWhereMergeDoes()
    {
        Workbench bench(filledWith(2));
        NamedTensors headless = filledWith(10);
        headless.pop_back();
        merge(bench, writeModel(bench, "headless", headless));
        QCOMPARE(bench.document.mapping()->diagnostics.at(0).kind, "incomplete");
        bench.setRecipe(bench.document.text() + "name: mine\n");
        writeText(bench.path("recipe.yaml"), QByteArray::fromStdString(bench.document.text()));
        QCOMPARE(replay(bench, "shell.safetensors"), 1);

        bench.window.workspace().convertBar().open();
        bench.click("Allow incomplete");
        setNumber(bench, "m1 weight", "3");
        QCOMPARE(bench.document.mapping()->problems, 0);
        writeText(bench.path("recipe.yaml"), QByteArray::fromStdString(bench.document.text()));
        verifyReplays(bench, "tensorgraft convert m0=");
    }

    void rulesThatWereEditedAreNotOverwrittenUnasked()
    {
        Workbench bench(filledWith(2));
        merge(bench, writeModel(bench, "other", filledWith(10)));
        bench.setRecipe(
            QString::fromStdString(bench.document.text()).replace("to: head.", "to: top.").toStdString());
        QCOMPARE(bench.output("top.weight").at(0), 6);
        QVERIFY(!bench.find("Merge method")->isEnabled());
        bench.click("Rewrite");
        bench.click("Discard Them");
        QCOMPARE(bench.output("head.weight").at(0), 6);
        bench.setRecipe(QString::fromStdString(bench.document.text())
                            .replace("method: linear, models", "method: line, models")
                            .toStdString());
        QCOMPARE(bench.document.fault().value().line, 1);
    }

    void editedRulesAreNamedBeforeTheyGo_data()
    {
        QTest::addColumn<int>("added");
        QTest::addColumn<QString>("button");
        QTest::addColumn<float>("head");
        QTest::addRow("rewriting") << 1 << "Rewrite" << 5.0F;
        QTest::addRow("removing the last") << 1 << "Remove 0.safetensors" << 2.0F;
        QTest::addRow("removing one of two") << 2 << "Remove 0.safetensors" << 5.0F;
        QTest::addRow("adding") << 1 << "Merge It" << 6.0F;
    }

    void editedRulesAreNamedBeforeTheyGo()
    {
        QFETCH(const int, added);
        QFETCH(const QString, button);
        QFETCH(const float, head);
        Workbench bench(filledWith(2));
        for (int model = 0; model < added; ++model)
            merge(bench, writeModel(bench, QString::number(model), filledWith(8)));
        retype(bench, "to: head.", "to: top.");
        const std::string edited = bench.document.text();
        for (const char *answer : {"Cancel", "Discard Them"}) {
            QCOMPARE(bench.document.text(), edited);
            QCOMPARE(bench.document.addedPaths().size(), added);
            if (button == "Merge It")
                dropFiles(bench, {writeModel(bench, "new", filledWith(8))});
            bench.click(button);
            QVERIFY2(question().contains("→ top.weight") && !question().contains("layers"),
                     qPrintable(question()));
            bench.click(answer);
        }
        QCOMPARE(bench.output("head.weight").at(0), head);
        bench.document.undoStack().undo();
        QCOMPARE(bench.document.text(), edited);
    }

    void theEditsOfOneFileAreNamedBeforeAMergeTakesTheirPlace()
    {
        Workbench bench(filledWith(2));
        bench.setRecipe(
            "{tensorgraft: 1, rules: [drop: head.weight], unmatched: drop, output: {tokens: [new]}}");
        merge(bench, writeModel(bench, "other", filledWith(10)));
        for (const char *part : {"line 1: drop head.weight", "unmatched: drop", "output.tokens"})
            QVERIFY2(question().contains(part), qPrintable(question()));
        bench.click("Discard Them");
        verifyReplays(bench, "tensorgraft merge");
    }

    void allButTheRulesOutlivesEveryChangeOfAMerge()
    {
        Workbench bench(filledWith(2));
        merge(bench, writeModel(bench, "a", filledWith(10)));
        const QStringList own{"name: mine # for the paper\n",
                              "params:\n  depth: 3\n",
                              "let:\n  twice: <2 * depth>\n",
                              "output:\n  config:\n    depth: <twice>\n",
                              "  files:\n    notes.md: |\n      # Notes\n      Tried.\n",
                              "  metadata: {by: me}\n",
                              "# the head matters\n",
                              "description: My soup\n"};
        bench.setRecipe(bench.document.text() + own.mid(0, 6).join("").toStdString());
        retype(bench, "  - from: [m0/head", "  " + own[6] + "  - from: [m0/head");
        retype(bench, "description: A merge of 2 models by linear\n", own[7]);
        const auto verifyKept = [&](float value) {
            const QString text = QString::fromStdString(bench.document.text());
            for (const QString &part : own)
                QVERIFY2(text.count(part) == 1, qPrintable(part + text));
            QCOMPARE(question(), "");
            QVERIFY(!bench.document.fault());
            QCOMPARE(valueOf(bench, 0), value);
        };
        retype(bench, "m1.weight: 1.0", "m1.weight: 3");
        bench.click("Rewrite");
        verifyKept(8);
        setNumber(bench, "m1 weight", "7");
        verifyKept(9);
        QVERIFY(QString::fromStdString(bench.document.text()).contains(own[6] + "  - from: [m0/head"));
        merge(bench, writeModel(bench, "b", filledWith(0)));
        verifyKept(8);
        bench.click("Remove a.safetensors");
        verifyKept(1);
        bench.click("Remove b.safetensors");
        verifyKept(2);
    }

    void commentsAndTheOrderOfFieldsDoNotChangeTheBytes()
    {
        Workbench bench(filledWith(2));
        bench.setRecipe("# first\n" + bench.document.text() + "seed: 5 # lucky\n");
        merge(bench, writeModel(bench, "other", filledWith(10)));
        choose(bench, "Merge method", "dare_linear");
        setNumber(bench, "m1 density", "0.5");
        verifyReplays(bench, "tensorgraft merge");
        for (const char *comment : {"# first\n", "seed: 5 # lucky\n", "# The sources", "m1=", "# The rules"})
            QCOMPARE(QString::fromStdString(bench.document.text()).count(comment), 1);
    }

    void theLetsOfALongCurveComeAndGo()
    {
        const auto deep = [](float value) {
            NamedTensors tensors;
            for (int layer = 0; layer < 61; ++layer)
                tensors.emplace_back("layers." + std::to_string(layer) + ".proj.weight",
                                     floats({1}, {value}));
            return tensors;
        };
        Workbench bench(deep(2));
        merge(bench, writeModel(bench, "other", deep(10)));
        choose(bench, "Merge method", "task_arithmetic");
        for (const std::vector<double> &curve : {std::vector{0.0, 1.0}, {0.0, 0.5}, {0.5}}) {
            bench.document.edit("Curve",
                                [&, writer = bench.document.mergeWriter()](const PlanRequest &request) {
                                    return setMergeParameter(request, {"weight", 1, curve}, *writer);
                                });
            bench.settle();
            QCOMPARE(bench.document.mapping()->request.recipe.lets.size(), curve.size() - 1);
            QCOMPARE(valueOf(bench, 60), float(2 + 8 * curve.back()));
            verifyReplays(bench, "tensorgraft merge");
        }
    }

    void aFileThatTheUserBringsBackStays()
    {
        Workbench bench;
        for (const char *name : {"a", "b"}) {
            QDir().mkpath(bench.path(name));
            writeModel(bench, name + QString("/model"), filledWith(2));
            writeText(bench.path(name) + "/config.json", R"({"model_type": "toy"})");
            writeText(bench.path(name) + "/README.md", "One model");
        }
        bench.document.open(Source, bench.path("a"));
        bench.settle();
        merge(bench, bench.path("b"));
        bench.click("Remove b");
        QVERIFY2(bench.document.isBlank(), bench.document.text().c_str());
        merge(bench, bench.path("b"));
        retype(bench, "output:\n  files:\n    README.md: false\n", "");
        setNumber(bench, "m1 weight", "3");
        QCOMPARE(bench.document.mapping()->merge->settings.parameters.at(1).curve.at(0), 3);
        QVERIFY(bench.document.mapping()->request.recipe.output.files.empty());
    }

    void aChangeOfANumberKeepsWhatDoesNotDependOnIt()
    {
        Workbench bench(filledWith(2));
        merge(bench, writeModel(bench, "other", filledWith(10)));
        const MappedPlanPtr before = bench.document.mapping();
        setNumber(bench, "m1 weight", "3");
        const MappedPlanPtr after = bench.document.mapping();
        QCOMPARE(after->side(Source).tree, before->side(Source).tree);
        QCOMPARE(valuesOf(after->tree(Target)[bench.idOf(Target, "head.weight")].tensor), Floats(4, 8));
        // Planning again writes nothing again.
        merging::MergeWriter &writer = *bench.document.mergeWriter();
        const auto written = writer.write(after->merge->settings, after->request);
        bench.setRecipe(bench.document.text() + "# again\n");
        QCOMPARE(writer.write(after->merge->settings, after->request), written);
    }

    void oneTensorIsRemadeAsThePlanMakesIt()
    {
        Workbench bench(filledWith(2));
        const NamedTensors other = filledWith(10);
        merge(bench, writeModel(bench, "other", other));
        choose(bench, "Merge method", "dare_linear");
        bench.document.edit("Curve", [writer = bench.document.mergeWriter()](const PlanRequest &request) {
            return setMergeParameter(request, {"weight", 1, {0.5, 2}}, *writer);
        });
        setNumber(bench, "m1 density", "0.5");
        for (const auto &[key, tensor] : other) {
            const jobs::MergedTensor one{
                key, {{"m0/" + key, floats({2, 2}, Floats(4, 2))}, {"m1/" + key, tensor}}};
            QCOMPARE(valuesOf(jobs::remade(one, bench.document.text(), {})), bench.output(key));
        }
    }

    void thePreviewDoesNotWaitForALongPlan()
    {
        Workbench bench(filledWith(2));
        merge(bench, writeModel(bench, "other", filledWith(10)));
        bench.select(Target, {"head.weight"});
        VERIFY_SHOWS(bench, "Merge preview", "200% from m0");
        // Work that waits its turn keeps the plan from being made at all.
        const MappedPlanPtr before = bench.document.mapping();
        bench.document.edit("Weigh", [writer = bench.document.mergeWriter()](const PlanRequest &request) {
            return setMergeParameter(request, {"weight", 1, {3}}, *writer);
        });
        const auto gate = std::make_shared<QSemaphore>();
        bench.document.edit("Wait", [gate](const PlanRequest &request) {
            gate->tryAcquire(1, 60'000);
            return request.recipe;
        });
        VERIFY_SHOWS(bench, "Merge preview", "300% from m0");
        QCOMPARE(bench.document.mapping(), before);
        gate->release();
        bench.settle();
        VERIFY_SHOWS(bench, "Merge preview", "300% from m0");
    }

    void settingsThatTheRulesDoNotFollowAreAProblem()
    {
        Workbench bench(filledWith(2));
        merge(bench, writeModel(bench, "other", filledWith(10)));
        bench.setRecipe(QString::fromStdString(bench.document.text())
                            .replace("m1.weight: 1.0", "m1.weight: 3")
                            .toStdString());
        QCOMPARE(bench.document.mapping()->problems, 1);
        bench.click("Rewrite");
        QCOMPARE(bench.document.mapping()->problems, 0);
        QCOMPARE(valueOf(bench, 0), 8);
    }

    void aSavedRecipeAwaitsItsSources_data()
    {
        QTest::addColumn<bool>("hasAdapters");
        QTest::addRow("models") << false;
        QTest::addRow("adapters") << true;
    }

    void aSavedRecipeAwaitsItsSources()
    {
        QFETCH(const bool, hasAdapters);
        Workbench bench(filledWith(2));
        QStringList paths;
        for (const char *name : {"a", "b"}) {
            paths << (hasAdapters ? writeAdapter(bench, name, 4) : writeModel(bench, name, filledWith(8)));
            merge(bench, paths.back());
        }
        setNumber(bench, hasAdapters ? "Strength of b" : "m2 weight", "4");
        const std::string text = bench.document.text();
        bench.document.saveRecipe(bench.path("saved.yaml"));
        bench.document.newRecipe();
        bench.document.openRecipe(bench.path("saved.yaml"));
        bench.settle();
        QVERIFY(bench.document.addedPaths().isEmpty());
        for (const QString &path : paths)
            merge(bench, path);
        QCOMPARE(bench.document.text(), text);
        QCOMPARE(valueOf(bench, 0), hasAdapters ? 22 : 7);
    }

    void aMergedWeightIsEditedAsAnyOther()
    {
        Workbench bench(filledWith(1));
        merge(bench, writeAdapter(bench, "style", 4));
        bench.select(Target, {"layers.0.proj.weight"});
        bench.trigger("float16");
        QCOMPARE(bench.document.mapping()->plan.find("layers.0.proj.weight")->tensor->dtype(),
                 DType::Float16);
        QCOMPARE(valueOf(bench, 0), 5);
        bench.view(Source).select(
            bench.view(Source).keys().tree()[bench.idOf(Source, "layers.1.proj.weight")].parent);
        bench.trigger("Delete");
        QVERIFY(bench.output("layers.1.proj.weight").empty());
        QCOMPARE(valueOf(bench, 2), 5);
        QCOMPARE(bench.document.mapping()->problems, 0);
    }

    void aWeightInPartsIsEditedByItsRow()
    {
        Workbench bench({{"conv.weight_g", floats({1, 1}, {10})},
                         {"conv.weight_v", floats({1, 2}, {3, 4})},
                         {"conv.bias", floats({1}, {0})}});
        const auto selectWeight = [&] {
            bench.view(Target).select(
                bench.view(Target).keys().tree()[bench.idOf(Target, "conv.weight_g")].parent);
        };
        selectWeight();
        bench.trigger("float16");
        QCOMPARE(bench.document.mapping()->problems, 0);
        for (const char *part : {"conv.weight_g", "conv.weight_v"})
            QCOMPARE(bench.document.mapping()->plan.find(part)->tensor->dtype(), DType::Float16);
        selectWeight();
        bench.trigger("Delete");
        QCOMPARE(bench.document.mapping()->problems, 0);
        QCOMPARE(bench.document.mapping()->plan.tensors.size(), 1U);
    }

    void whatCannotBeMergedSaysWhy()
    {
        Workbench bench(filledWith(2));
        merge(bench, bench.path("source.safetensors"));
        VERIFY_SHOWS(bench, "Error", "among the sources already");
        NamedTensors shallow = filledWith(1);
        shallow.erase(shallow.begin() + 2);
        merge(bench, writeModel(bench, "shallow", shallow));
        VERIFY_SHOWS(bench, "Error", "has 2 layers");
        merge(bench, writeAdapter(bench, "style", 4));
        merge(bench, writeModel(bench, "other", filledWith(10)));
        VERIFY_SHOWS(bench, "Error", "merged in turn");
        QCOMPARE(bench.document.addedPaths(), QStringList{bench.path("style")});
    }

    void aChangedModelIsReloadedInItsPlace()
    {
        Workbench bench(filledWith(2));
        merge(bench, writeModel(bench, "other", filledWith(10)));
        writeModel(bench, "other", filledWith(20));
        bench.click("Reload");
        QCOMPARE(valueOf(bench, 0), 11);
    }
};

QTEST_MAIN(MergingTest)
#include "merging_test.moc"
