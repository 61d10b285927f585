#include "tests/support/check.h"
#include "tests/widgets/toy_models.h"
#include "tests/widgets/workbench.h"
#include "widgets/recipe/recipe_tabs.h"
#include "widgets/window/file_commands.h"

#include <QApplication>
#include <QDropEvent>
#include <QFileDialog>
#include <QJsonDocument>
#include <QJsonObject>
#include <QLabel>
#include <QMenu>
#include <QMessageBox>
#include <QMimeData>
#include <QStandardPaths>

using namespace tensorgraft;
using namespace tensorgraft::testing;
using enum Side;

class WindowTest : public QObject {
    Q_OBJECT

    QTemporaryDir m_home;

    static QDir recoveryFolder()
    {
        return QStandardPaths::writableLocation(QStandardPaths::AppLocalDataLocation) + "/recovery";
    }

private slots:
    void initTestCase() { isolateSettings(m_home); }
    void init() { recoveryFolder().removeRecursively(); }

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
        QVERIFY(second.workspace().recipeTabs().isHidden());
        first.trigger("Recipe Panel");
        const QList<QMenu *> menus = second.findChildren<QMenu *>();
        QMenu *recent = *std::ranges::find(menus, "Open &Recent", &QMenu::title);
        emit recent->aboutToShow();
        recent->actions().at(1)->trigger();
        QTRY_COMPARE(document.path(Source), first.path("source.safetensors"));
    }

    void droppedFilesOpenAndBadOnesSayWhy()
    {
        Workbench bench(fused(), fused());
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

    void aSecondFileOpensInATabWithoutTheEditsOfTheFirst()
    {
        Workbench bench(fused());
        Workspace &first = bench.window.workspace();
        bench.select(Target, {"head"});
        bench.trigger("Delete");
        writeCheckpoint(bench.path("b.safetensors"), checkpointOf(fused()));
        first.files().openPaths({bench.path("b.safetensors")}, Source);
        bench.settle();
        const Document &second = bench.window.workspace().document();
        QCOMPARE(second.path(Source), bench.path("b.safetensors"));
        QVERIFY(second.isBlank() && second.mapping()->plan.find("head.bias"));
        QVERIFY(!bench.window.isWindowModified());

        // A shortcut reaches only the tab in front.
        bench.window.activateWindow();
        QVERIFY(QTest::qWaitForWindowActive(&bench.window));
        QTest::keyClick(&bench.window, Qt::Key_Z, Qt::ControlModifier);
        bench.settle();
        QVERIFY(bench.output("head.bias").empty());
        QTest::keyClick(&bench.window, Qt::Key_PageUp, Qt::ControlModifier);
        QCOMPARE(&bench.window.workspace(), &first);
        QVERIFY(bench.window.isWindowModified());
        QTest::keyClick(&bench.window, Qt::Key_Z, Qt::ControlModifier);
        bench.settle();
        QCOMPARE(bench.output("head.bias").size(), 2U);

        first.files().openPaths({bench.path("absent.pth")}, Source);
        VERIFY_SHOWS(bench, "Error", "absent.pth");
        QCOMPARE(bench.window.workspaces().size(), 2);
        QCOMPARE(&bench.window.workspace(), &first);
    }

    void theDemoKeepsItsRulesToItself()
    {
        Workbench bench(fused());
        bench.trigger("Try the Demo");
        Workspace &demo = bench.window.workspace();
        QVERIFY(!demo.document().mapping()->request.recipe.rules.empty());
        QVERIFY(bench.document.isBlank());
        for (const Side side : {Source, Target}) {
            demo.files().openPaths({bench.path("source.safetensors")}, side);
            bench.settle();
            QCOMPARE(bench.window.workspace().document().path(side), bench.path("source.safetensors"));
            QVERIFY(bench.window.workspace().document().isBlank());
        }
        QCOMPARE(bench.window.workspace().document().path(Source), demo.document().path(Source));
        QCOMPARE(bench.window.workspaces().size(), 4);
    }

    void aRecipeIsReplayedOnPurpose()
    {
        Workbench bench(fused(), separate());
        bench.setRecipe(splitRecipe);
        writeCheckpoint(bench.path("b.safetensors"),
                        checkpointOf(model({{"x", {1}}, {"blocks.#.qkv", {6}}})));
        bench.trigger("Replay on Another Source…");
        auto *dialog = bench.window.findChild<QFileDialog *>();
        emit dialog->fileSelected(bench.path("b.safetensors"));
        dialog->close();
        bench.settle();
        const Document &replayed = bench.window.workspace().document();
        QCOMPARE(replayed.path(Target), bench.path("target.safetensors"));
        QCOMPARE(valuesOf(replayed.mapping()->plan.find("layers.0.key")->tensor), (Floats{102, 103}));
        QCOMPARE(bench.output("layers.0.key"), (Floats{2, 3}));
    }

    void closingAsksForEachTabAndNamesWhatIsUnsaved()
    {
        Workbench bench(fused(), separate());
        const auto question = [&] {
            const auto *box = qobject_cast<QMessageBox *>(QApplication::activeModalWidget());
            return box ? box->text() : QString();
        };
        bench.setRecipe(splitRecipe);
        bench.window.workspace().files().openPaths({bench.path("target.safetensors")}, Source);
        bench.settle();
        bench.window.workspace().document().typeText("tensorgraft: 1\nrules: [drop: classifier.bias]\n");
        bench.settle();
        for (const char *last : {"Cancel", "Discard"}) {
            QVERIFY(!bench.window.close());
            QCOMPARE(question(),
                     "The recipe that maps source.safetensors onto target.safetensors is not saved.");
            bench.click("Discard");
            QTRY_COMPARE(question(), "The edits to target.safetensors are not saved.");
            bench.click(last);
        }
        QTRY_VERIFY(!bench.window.isVisible());
    }

    void theLastTabGivesWayToABlankOne()
    {
        Workbench bench(fused());
        bench.select(Target, {"head"});
        bench.trigger("Delete");
        bench.trigger("Close Tab");
        bench.click("Discard");
        QTRY_VERIFY(bench.find("Open the Demo Pair"));
        QCOMPARE(bench.window.workspaces().size(), 1);
        QVERIFY(bench.window.close());
    }

    void aClosedTabHearsNoMoreFromItsDocument()
    {
        Workbench bench(fused());
        Workspace &closed = bench.window.workspace();
        bool isHeard = false;
        bench.document.openAside({}, [&](const std::vector<PlanSource> &) { isHeard = true; });
        bench.window.removeTab(closed);
        QCoreApplication::sendPostedEvents(&closed, QEvent::DeferredDelete);
        QTRY_VERIFY(!bench.document.isBusy());
        QVERIFY(!isHeard);
    }

    void recoverySaysThatTheCheckpointHasChanged()
    {
        const QTemporaryDir files;
        const QString path = files.filePath("saved.npz");
        writeCheckpoint(path, checkpointOf(fused()));
        QVERIFY(recoveryFolder().mkpath("."));
        const QJsonObject copy{{"source", path}, {"files", QJsonObject{{path, "1 1"}}}, {"text", ""}};
        QFile file(recoveryFolder().filePath("saved.json"));
        QVERIFY(file.open(QIODevice::WriteOnly) && file.write(QJsonDocument(copy).toJson()) > 0);
        file.close();
        Workbench bench;
        VERIFY_SHOWS(bench, "Recovery", "may hold the edits already");
    }

    void everyAbandonedCopyIsRecoveredIntoATab()
    {
        const QDir folder = recoveryFolder();
        const QTemporaryDir files;
        QVERIFY(folder.mkpath("."));
        for (const QString key : {"head.bias", "head.weight"}) {
            writeCheckpoint(files.filePath(key + ".npz"), checkpointOf(fused()));
            // As the first release wrote them.
            const QJsonObject copy{{"source", files.filePath(key + ".npz")},
                                   {"target", ""},
                                   {"recipe", ""},
                                   {"text", "tensorgraft: 1\nrules: [drop: " + key + "]\n"}};
            QFile file(folder.filePath(key + ".json"));
            QVERIFY(file.open(QIODevice::WriteOnly) && file.write(QJsonDocument(copy).toJson()) > 0);
        }
        Workbench bench;
        bench.click("Recover");
        QCOMPARE(bench.window.workspaces().size(), 2);
        for (const Workspace *tab : bench.window.workspaces()) {
            const std::string key = QFileInfo(tab->document().path(Source)).completeBaseName().toStdString();
            QCOMPARE(tab->document().mapping()->plan.dropped, std::vector{key});
            QVERIFY(!tab->mayClose());
        }
        QTRY_VERIFY(recoveryFolder().entryList({"head.*.json"}).isEmpty());
        QCOMPARE(recoveryFolder().entryList({"*.json"}).size(), 2);
    }

    void anUnsavedRecipeIsNotLostUnasked()
    {
        Workbench bench(fused(), separate());
        bench.setRecipe(splitRecipe);
        QVERIFY(!bench.window.close());
        bench.click("Cancel");
        QVERIFY(bench.window.isVisible());
        bench.document.saveRecipe(bench.path("absent/r.yaml"));
        VERIFY_SHOWS(bench, "Error", "does not exist");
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
