#include "core/formats/format.h"
#include "tests/support/check.h"
#include "tests/widgets/toy_models.h"
#include "tests/widgets/workbench.h"
#include "widgets/convert/command_line.h"
#include "widgets/convert/convert_bar.h"

#include <QApplication>
#include <QClipboard>
#include <QComboBox>
#include <QDir>
#include <fmt/core.h>

using namespace tensorgraft;
using namespace tensorgraft::testing;
using enum Side;

namespace {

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

} // namespace

class ConvertingTest : public QObject {
    Q_OBJECT

    QTemporaryDir m_home;

private slots:
    void initTestCase() { isolateSettings(m_home); }

    void convertingNeverReplacesOnEnterOrRunsWithProblems()
    {
        Workbench bench(fused(), separate());
        bench.trigger("Convert…");
        VERIFY_SHOWS(bench, "Conversion status", "15 problems");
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

    void escapeCancelsUnlessAViewUsesIt()
    {
        Workbench bench(fused());
        startWriting(bench, bench.path("huge.safetensors"), 40'000);
        VERIFY_SHOWS(bench, "Conversion status", " left");
        bench.select(Target, {"head.bias"});
        QTest::keyClick(&bench.view(Target), Qt::Key_Escape);
        QTest::qWait(200);
        QVERIFY(bench.window.workspace().convertBar().isConverting());
        QTest::keyClick(&bench.view(Target), Qt::Key_Escape);
        VERIFY_SHOWS(bench, "Conversion status", "Cancelled");

        bench.click("Write");
        VERIFY_SHOWS(bench, "Conversion status", " left");
        QTest::keyClick(bench.find("Cancel"), Qt::Key_Escape);
        VERIFY_SHOWS(bench, "Conversion status", "Cancelled");
        QCOMPARE(namesIn(bench.path("")), QStringList{"source.safetensors"});
    }

    void anObjectionTakesTheButton()
    {
        Workbench bench(fused());
        ConvertBar &bar = bench.window.workspace().convertBar();
        bar.open();
        bar.setObjection("It is refuted.");
        bench.typeInto("Output path", bench.path("out.safetensors"));
        QTest::keyClick(bench.find("Output path"), Qt::Key_Return);
        VERIFY_SHOWS(bench, "Conversion status", "It is refuted.\nWill write");
        QVERIFY(!bar.isConverting() && !QFile::exists(bench.path("out.safetensors")));
        bench.click("Convert Anyway");
        VERIFY_SHOWS(bench, "Conversion status", "Wrote");
    }

    void anEmptyFolderIsWrittenIntoWithoutItsSlash()
    {
        Workbench bench(fused());
        QDir().mkdir(bench.path("empty"));
        bench.window.workspace().convertBar().open();
        bench.typeInto("Output path", bench.path("empty"));
        QTest::keyClick(bench.find("Output path"), Qt::Key_Return);
        VERIFY_SHOWS(bench, "Conversion status", "Wrote");
        QCOMPARE(namesIn(bench.path("empty")), QStringList{"model.safetensors"});
    }

    void everyFormatOfTheListIsWritten()
    {
        Workbench bench(fused());
        ConvertBar &bar = bench.window.workspace().convertBar();
        bar.open();
        auto *formats = qobject_cast<QComboBox *>(bench.find("Output format"));
        QSet<QString> written;
        for (int index = 0; index < formats->count(); ++index) {
            // GGUF takes a known architecture, and has its test in Python.
            if (formats->itemText(index).startsWith("gguf"))
                continue;
            bench.typeInto("Output path", bench.path(QString("out%1.pt").arg(index)));
            emit formats->activated(index);
            QCOMPARE(formats->currentIndex(), index);
            bench.click("Write");
            VERIFY_SHOWS(bench, "Conversion status", "Wrote");
            const CheckpointPtr output = openCheckpoint(bar.output().path);
            QCOMPARE(valuesOf(output->find("head.bias")->tensor()), (Floats{700, 701}));
            written << QString::fromStdString(output->contents().format);
        }
        // A model's folder holds safetensors.
        QCOMPARE(written.size(), formats->count() - 2);
    }

    void theSummaryCountsWhatIsKeptOutsideTheRoot()
    {
        Workbench bench;
        writeCheckpoint(bench.path("run.pt"),
                        checkpointOf(model({{"model/w", {25}}, {"optimizer/state/w", {50}}})));
        bench.document.open(Source, bench.path("run.pt"));
        bench.settle();
        bench.window.workspace().convertBar().open();
        VERIFY_SHOWS(bench, "Conversion status", "Will write 300 bytes as pytorch:");
        VERIFY_SHOWS(bench, "Plan", "300 bytes");
        bench.click("Keep what is outside the root");
        VERIFY_SHOWS(bench, "Conversion status", "Will write 100 bytes as pytorch:");
        VERIFY_SHOWS(bench, "Plan", "100 bytes");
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
        // The job outlives the window, and only the application's end would wait for it.
        QTRY_COMPARE_WITH_TIMEOUT(namesIn(folder.path()), QStringList(), 60'000);
    }

    void theCommandLineQuotesItsPaths()
    {
        Workbench bench(fused());
        bench.document.setDevice("cpu");
        QCOMPARE(commandLineFor(bench.document, {"/it's $here.pth"}),
                 "tensorgraft convert " + bench.path("source.safetensors") +
                     R"( --keep-rest --device cpu -o '/it'\''s $here.pth')");
        bench.setRecipe(splitRecipe);
        bench.trigger("Copy Command Line");
        QVERIFY(QApplication::clipboard()->text().contains(" --recipe recipe.yaml "));
        VERIFY_SHOWS(bench, "Command line", "not saved");
    }
};

QTEST_MAIN(ConvertingTest)
#include "converting_test.moc"
