#include "tests/support/check.h"
#include "tests/widgets/toy_models.h"
#include "tests/widgets/workbench.h"
#include "widgets/recipe/recipe_tabs.h"

#include <QApplication>
#include <QDropEvent>
#include <QLabel>
#include <QMenu>
#include <QMimeData>

using namespace tensorgraft;
using namespace tensorgraft::testing;
using enum Side;

class WindowTest : public QObject {
    Q_OBJECT

    QTemporaryDir m_home;

private slots:
    void initTestCase() { isolateSettings(m_home); }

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
