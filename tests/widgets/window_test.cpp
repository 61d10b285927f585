#include "tests/support/check.h"
#include "tests/widgets/toy_models.h"
#include "tests/widgets/workbench.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/recipe/recipe_tabs.h"
#include "widgets/window/file_commands.h"

#include <QApplication>
#include <QDropEvent>
#include <QFileDialog>
#include <QFileSystemModel>
#include <QJsonDocument>
#include <QJsonObject>
#include <QLabel>
#include <QLineEdit>
#include <QMenu>
#include <QMessageBox>
#include <QMimeData>
#include <QPointer>
#include <QSemaphore>
#include <QStandardPaths>

#include <filesystem>

using namespace tensorgraft;
using namespace tensorgraft::testing;
using enum Side;

const char *const doubleBias = "tensorgraft: 1\nrules: [{from: head.bias, ops: [scale: 2]}]\n";

class WindowTest : public QObject {
    Q_OBJECT

    QTemporaryDir m_home;

    static QDir recoveryFolder()
    {
        return QStandardPaths::writableLocation(QStandardPaths::AppLocalDataLocation) + "/recovery";
    }

    /// Into the form of a saved recipe's rule, without Enter.
    static void typeFactor(Workbench &bench, const QString &text, const char *recipe = doubleBias)
    {
        bench.setRecipe(recipe);
        bench.document.saveRecipe(bench.path("r.yaml"));
        bench.settle();
        bench.window.activateWindow();
        QVERIFY(QTest::qWaitForWindowActive(&bench.window));
        bench.window.workspace().recipeTabs().showRule(0);
        QTRY_VERIFY(bench.find("factor"));
        bench.find("factor")->setFocus();
        bench.typeInto("factor", text);
    }

    /// Leaves what a window leaves that is killed with that recipe for the file.
    static void crashWith(const QString &path, const std::string &recipe)
    {
        const QStringList earlier = recoveryFolder().entryList({"*.json"});
        Workbench bench;
        bench.document.open(Source, path);
        bench.settle();
        bench.setRecipe(recipe);
        QTRY_COMPARE(recoveryFolder().entryList({"*.json"}).size(), earlier.size() + 1);
        for (const QString &name : recoveryFolder().entryList({"*.json"})) {
            if (!earlier.contains(name))
                QVERIFY(recoveryFolder().rename(name, QFileInfo(path).fileName() + ".json"));
        }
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

    void editsFollowOntoAChangedFileOnlyOnRequest()
    {
        Workbench bench(fused());
        bench.setRecipe(doubleBias);
        bench.window.workspace().files().openPaths({bench.path("source.safetensors")}, Source);
        bench.settle();
        Workspace &saving = bench.window.workspace();
        saving.document().typeText(doubleBias);
        bench.trigger("Save");
        bench.click("Replace");
        VERIFY_SHOWS(bench, "Save status", "Saved source");
        bench.trigger("Previous Tab");
        bench.click("Reload");
        VERIFY_SHOWS(bench, "Changed file", "made for the former version");
        bench.click("Open It Without Them");
        QCOMPARE(valuesOf(bench.window.workspace().document().mapping()->plan.find("head.bias")->tensor),
                 (Floats{1400, 1402}));
        QCOMPARE(bench.document.text(), doubleBias);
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

    void commandsTakeWhatIsStillBeingTyped_data()
    {
        QTest::addColumn<QString>("command");
        for (const char *command : {"Save Recipe", "Copy Command Line", "Close Tab", "Quit", "New Recipe"})
            QTest::newRow(command) << command;
    }

    void commandsTakeWhatIsStillBeingTyped()
    {
        QFETCH(QString, command);
        Workbench bench(fused());
        typeFactor(bench, "3");
        bench.trigger(command);
        QCOMPARE(bench.rules().at(0).ops.at(0).arguments.at("factor"), Value(3));
        if (command == "Save Recipe") {
            QCOMPARE(readSmallFile(bench.path("r.yaml").toStdString(), 1000), bench.document.text());
        } else if (command == "Copy Command Line") {
            VERIFY_SHOWS(bench, "Command line", "The recipe is not saved");
        } else {
            QTRY_VERIFY(bench.find("Discard"));
        }
    }

    void aTabThatGoesWhileItIsTypedInAsksForNoEdit()
    {
        Workbench bench(fused());
        Workspace &closed = bench.window.workspace();
        bench.window.addTab();
        bench.trigger("Previous Tab");
        typeFactor(bench, "3");
        bench.window.removeTab(closed);
        QCoreApplication::sendPostedEvents(&closed, QEvent::DeferredDelete);
        QVERIFY(!bench.document.isEditing());
    }

    void theTabKeyGoesAllTheWayRound()
    {
        Workbench bench(fused());
        bench.select(Target, {"head.weight"});
        bench.window.activateWindow();
        QVERIFY(QTest::qWaitForWindowActive(&bench.window));
        for (const auto modifier : {Qt::NoModifier, Qt::ShiftModifier}) {
            bench.view(Target).setFocus();
            int presses = 0;
            do {
                QTest::keyClick(QApplication::focusWidget(), Qt::Key_Tab, modifier);
            } while (++presses < 100 && !bench.view(Target).hasFocus());
            QVERIFY2(presses > 10 && presses < 100, QApplication::focusWidget()->metaObject()->className());
        }
    }

    void aRuleMovesWithWhatIsTypedInIt()
    {
        Workbench bench(fused());
        typeFactor(bench, "3",
                   "tensorgraft: 1\nrules: [{from: head.bias, ops: [scale: 2]}, drop: head.weight]\n");
        bench.trigger("Move Rule Down");
        QTRY_COMPARE(bench.rules().at(1).kind, Rule::Kind::Move);
        QCOMPARE(bench.rules().at(1).ops.at(0).arguments.at("factor"), Value(3));
    }

    void anEditThatIsRefusedSpeaksAgainstWriting()
    {
        Workbench bench(fused());
        typeFactor(bench, "[0");
        bench.trigger("Save As…");
        VERIFY_SHOWS(bench, "Plan", "An edit is not applied");
        QTRY_VERIFY(bench.find("Convert Anyway"));
        bench.typeInto("factor", "0.5");
        QTest::keyClick(bench.find("factor"), Qt::Key_Return);
        VERIFY_SHOWS(bench, "Plan", "Ready");
        QTRY_VERIFY(bench.find("Write"));
    }

    void aTypedPathGoesBeforeRowsThatStayedSelected()
    {
        Workbench bench;
        for (const char *name : {"a", "ab", "abc"})
            QVERIFY(QDir().mkdir(bench.path(name)));
        for (const QStringList &stale : {QStringList{"a"}, QStringList{"a", "ab"}}) {
            QString chosen;
            chooseCheckpoint(&bench.window, {}, true, [&](const QString &path) { chosen = path; });
            auto *dialog = qobject_cast<QFileDialog *>(QApplication::activeModalWidget());
            QVERIFY(QTest::qWaitForWindowActive(dialog));
            auto *name = dialog->findChild<QLineEdit *>("fileNameEdit");
            name->setText(bench.path("ab"));
            QTest::keyClicks(name, "c");
            auto *files = dialog->findChild<QTreeView *>("treeView");
            files->clearSelection();
            for (const QString &row : stale)
                files->selectionModel()->select(
                    dialog->findChild<QFileSystemModel *>()->index(bench.path(row)),
                    QItemSelectionModel::Select | QItemSelectionModel::Rows);
            QCOMPARE(dialog->selectedFiles().size(), stale.size());
            QTest::keyClick(name, Qt::Key_Return);
            QCOMPARE(chosen, bench.path("abc"));
        }
    }

    void closingATabDoesNotWaitForItsJob()
    {
        struct Job {
            QSemaphore started;
            QSemaphore released;
            std::atomic<bool> hasEnded = false;
            std::atomic<bool> wasStopped = false;
        };
        const auto job = std::make_shared<Job>();
        Workbench bench;
        Workspace &closed = bench.window.addTab();
        const QPointer document(&closed.document());
        document->editSources("Slow", [job](const PlanRequest &request, const Context &context) {
            job->started.release();
            job->released.tryAcquire(1, 20'000);
            context.progress(1, 1);
            job->wasStopped = context.stop.stop_requested();
            job->hasEnded = true;
            return request;
        });
        job->started.acquire();
        bench.window.removeTab(closed);
        QTRY_VERIFY(!document);
        QVERIFY(!job->hasEnded);
        job->released.release();
        QTRY_VERIFY(job->hasEnded);
        QVERIFY(job->wasStopped);
        QTRY_COMPARE(job.use_count(), 1);
    }

    void editsAreNotRecoveredOntoAChangedCheckpoint_data()
    {
        QTest::addColumn<QString>("change");
        for (const char *change :
             {"before the start", "with its time kept", "while the offer stands", "gone"})
            QTest::newRow(change) << change;
    }

    void editsAreNotRecoveredOntoAChangedCheckpoint()
    {
        QFETCH(QString, change);
        const QTemporaryDir files;
        const QString path = files.filePath("saved.npz");
        writeCheckpoint(path, checkpointOf(fused()));
        crashWith(path, doubleBias);
        const auto time = std::filesystem::last_write_time(path.toStdString());
        const bool isLate = change == "while the offer stands";
        if (change == "gone")
            QFile::remove(path);
        else if (!isLate)
            writeCheckpoint(path, checkpointOf(fused()));
        if (change == "with its time kept")
            std::filesystem::last_write_time(path.toStdString(), time);

        Workbench bench;
        if (isLate) {
            QTRY_VERIFY(bench.find("Recover"));
            writeCheckpoint(path, checkpointOf(fused()));
            bench.click("Recover");
            QCOMPARE(bench.output("head.bias"), (Floats{700, 701}));
        }
        VERIFY_SHOWS(bench, "Outdated edits", "edits to saved.npz. They are not applied");
        QVERIFY(!bench.find("Recover") && bench.document.isBlank());

        for (const QString name : {"absent/kept.yaml", "kept.yaml"}) {
            QVERIFY(recoveryFolder().exists("saved.npz.json"));
            bench.click("Keep as a Recipe…");
            auto *dialog = qobject_cast<QFileDialog *>(QApplication::activeModalWidget());
            emit dialog->fileSelected(files.filePath(name));
            dialog->close();
            VERIFY_SHOWS(bench, "Kept edits", name == "kept.yaml" ? "The edits are in" : "Not kept");
        }
        QCOMPARE(loadRecipe(files.filePath("kept.yaml").toStdString()).text, doubleBias);
        QVERIFY(!recoveryFolder().exists("saved.npz.json") && !bench.find("Outdated edits"));
    }

    void aCopyOfTheFirstReleaseIsJudgedByItsTime_data()
    {
        QTest::addColumn<bool>("isSavedSince");
        QTest::newRow("unchanged") << false;
        QTest::newRow("saved since") << true;
    }

    void aCopyOfTheFirstReleaseIsJudgedByItsTime()
    {
        QFETCH(bool, isSavedSince);
        const QTemporaryDir files;
        writeCheckpoint(files.filePath("a.npz"), checkpointOf(fused()));
        QVERIFY(recoveryFolder().mkpath("."));
        const QJsonObject copy{
            {"source", files.filePath("a.npz")}, {"target", ""}, {"recipe", ""}, {"text", doubleBias}};
        QFile file(recoveryFolder().filePath("old.json"));
        QVERIFY(file.open(QIODevice::WriteOnly) && file.write(QJsonDocument(copy).toJson()) > 0);
        file.close();
        if (isSavedSince) {
            const auto written = std::filesystem::last_write_time(file.filesystemFileName());
            std::filesystem::last_write_time(files.filePath("a.npz").toStdString(),
                                             written + std::chrono::seconds(1));
        }
        Workbench bench;
        bench.click("Recover");
        if (!isSavedSince) {
            QCOMPARE(bench.output("head.bias"), (Floats{1400, 1402}));
            return;
        }
        bench.click("Decide Later");
        QVERIFY(bench.document.isBlank() && bench.window.close());
        QTest::qWait(50);
        QVERIFY(file.exists());
    }

    void everyAbandonedCopyIsRecoveredIntoATab()
    {
        const QTemporaryDir files;
        for (const QString key : {"head.bias", "head.weight"}) {
            writeCheckpoint(files.filePath(key + ".npz"), checkpointOf(fused()));
            crashWith(files.filePath(key + ".npz"),
                      "tensorgraft: 1\nrules: [drop: " + key.toStdString() + "]\n");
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
