#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"
#include "tests/support/check.h"
#include "tests/support/tensors.h"
#include "widgets/inspect/tensor_inspector.h"
#include "widgets/inspect/tool_row.h"
#include "widgets/inspect/value_model.h"
#include "widgets/plots/colours.h"
#include "widgets/plots/heatmap_panel.h"
#include "widgets/plots/histogram_view.h"

#include <QAbstractItemModelTester>
#include <QApplication>
#include <QComboBox>
#include <QFileDialog>
#include <QLabel>
#include <QLineEdit>
#include <QSemaphore>
#include <QSpinBox>
#include <QTabBar>
#include <QTableWidget>
#include <QTemporaryDir>
#include <QThread>
#include <QToolButton>
#include <QWheelEvent>

#include <atomic>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

/// Notes any read on the window's thread, and can fail.
class WatchedTensor final : public Tensor {
public:
    explicit WatchedTensor(TensorPtr base, bool fails = false)
        : Tensor(base->dtype(), base->shape()), m_base(std::move(base)), m_fails(fails)
    {
    }

    mutable std::atomic<int> reads = 0;
    mutable std::atomic<bool> readOnWindowThread = false;

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        ++reads;
        if (QThread::currentThread() == QCoreApplication::instance()->thread())
            readOnWindowThread = true;
        if (m_fails)
            throw Error("<b>the disk</b> is gone");
        m_base->read(first, count, out, context);
    }

    TensorPtr m_base;
    bool m_fails;
};

struct Inspector : TensorInspector {
    explicit Inspector(const InspectedTensors &tensors)
    {
        resize(1300, 340);
        show(tensors);
        show();
    }

    template <typename Widget>
    QList<Widget *> visible(const QString &accessibleName = {}) const
    {
        QList<Widget *> found = findChildren<Widget *>();
        found.removeIf([&](const Widget *one) {
            return !one->isVisible() ||
                   (!accessibleName.isEmpty() && one->accessibleName() != accessibleName);
        });
        std::ranges::sort(found, {}, [this](const Widget *one) { return one->mapTo(this, QPoint()).x(); });
        return found;
    }
    Heatmap *heatmap(int panel = 0) const { return visible<Heatmap>().at(panel); }
    QWidget *canvas(int panel = 0) const { return heatmap(panel)->focusProxy(); }
    QString readOut(int panel = 0) const
    {
        return visible<HeatmapPanel>().at(panel)->findChild<QLabel *>("readOut")->text();
    }
    QTabBar *tabs() const { return findChild<QTabBar *>(); }
    QString page() const { return tabs()->tabText(tabs()->currentIndex()); }

    void open(const QString &name) const
    {
        for (int tab = 0; tab < tabs()->count(); ++tab) {
            if (tabs()->tabText(tab) == name)
                QTest::mouseClick(tabs(), Qt::LeftButton, {}, tabs()->tabRect(tab).center());
        }
    }
    /// "rows x columns" of what is drawn.
    QString drawnSize(int panel = 0) const
    {
        const auto &drawing = heatmap(panel)->drawing();
        return drawing ? QString("%1x%2").arg(drawing->surface->rows()).arg(drawing->surface->columns())
                       : QString();
    }
    QString statistics(int column) const
    {
        const QTableWidget *table = findChild<QTableWidget *>();
        QStringList cells;
        for (int row = 0; row < table->rowCount() && table->item(row, column); ++row)
            cells << table->item(row, column)->text();
        return cells.join(' ');
    }
    void hover(const QPoint &at) const
    {
        QMouseEvent move(QEvent::MouseMove, at, at, Qt::NoButton, {}, {});
        QApplication::sendEvent(canvas(), &move);
    }
};

int pixelsOf(QWidget *widget, const QColor &colour)
{
    const QImage image = widget->grab().toImage();
    int count = 0;
    for (int y = 0; y < image.height(); ++y) {
        for (int x = 0; x < image.width(); ++x)
            count += image.pixel(x, y) == colour.rgb() ? 1 : 0;
    }
    return count;
}

} // namespace

class InspectorTest : public QObject {
    Q_OBJECT

private slots:
    void controlsThatDoNotFitGetTheirOwnLine()
    {
        auto *tabs = new QLabel("Tabs");
        auto *controls = new QLabel(QString(60, 'x'));
        ToolRow row(tabs, controls, new QLabel("Buttons"));
        const int needed = controls->sizeHint().width();
        row.show();
        for (const int spare : {400, 10, 400}) {
            row.resize(needed + spare, 80);
            QTRY_COMPARE(controls->y() > tabs->geometry().bottom(), spare == 10);
            QTRY_VERIFY(controls->width() >= needed);
        }
    }

    void aJobThatIsAskedToStopStillAnswers()
    {
        JobRunner runner;
        QSemaphore hasStarted;
        int answer = 0;
        runner.start(
            [&](const Context &context) {
                hasStarted.release();
                while (!context.stop.stop_requested())
                    QThread::msleep(1);
                return 7;
            },
            [&](const Outcome<int> &outcome) { answer = outcome.value.value_or(-1); });
        hasStarted.acquire();
        runner.askToStop();
        QVERIFY(runner.isRunning());
        QTRY_COMPARE(answer, 7);
        QVERIFY(runner.wasAskedToStop());
    }

    void onlyTheLatestJobIsHeard()
    {
        QSemaphore started;
        QSemaphore released;
        QStringList heard;
        const auto hear = [&](const Outcome<QString> &outcome) {
            heard << outcome.value.value_or("error: " + outcome.error);
        };
        {
            JobRunner runner;
            runner.start(
                [&](const Context &context) {
                    started.release();
                    released.acquire();
                    context.warn("input", "stale");
                    started.release();
                    return QString("slow");
                },
                hear);
            connect(&runner, &JobRunner::warned, this, [&](const QString &warning) { heard << warning; });
            started.acquire();
            runner.start([](const Context &) -> QString { throw Error("broken"); }, hear);
            const bool finished = QTest::qWaitFor([&] { return !runner.isRunning(); });
            released.release();
            started.acquire();
            QVERIFY(finished);
            QTest::qWait(20);
        }
        QCOMPARE(heard, QStringList{"error: broken"});
    }

    void destroyingARunnerStopsItsJob()
    {
        QSemaphore started;
        std::atomic<bool> ended = false;
        {
            JobRunner runner;
            runner.start(
                [&](const Context &context) {
                    started.release();
                    while (!context.stop.stop_requested())
                        QThread::yieldCurrentThread();
                    return ended = true;
                },
                [](const Outcome<bool> &) { QFAIL("a stopped job was heard"); });
            started.acquire();
        }
        QTRY_VERIFY(ended);
        QTest::qWait(20);
    }

    void nanAndInfStandOut()
    {
        const float infinity = std::numeric_limits<float>::infinity();
        const Inspector inspector(
            {.source = {"w", floats({2, 2}, {std::numeric_limits<float>::quiet_NaN(), 0, 4, infinity})}});
        QTRY_COMPARE(inspector.statistics(0), "float32 2×2 0 4 2 2 1 1 1");
        const int area = inspector.canvas()->width() * inspector.canvas()->height();
        QTRY_VERIFY(pixelsOf(inspector.canvas(), nonFiniteColour()) > area * 4 / 10);
        QVERIFY(pixelsOf(inspector.canvas(), sequentialMap().back()) > area * 2 / 10);
    }

    void hoveringReadsOutEveryPanel()
    {
        const Inspector inspector(
            {.source = {"a", counting({2, 2, 3})}, .converted = {"b", counting({2, 2, 3}, -20)}});
        QTRY_VERIFY(inspector.heatmap(0)->drawing() && inspector.heatmap(1)->drawing());
        QCOMPARE(inspector.heatmap(0)->range().low, inspector.heatmap(1)->range().low);
        const auto readOutAtBottom = [&] {
            inspector.hover({inspector.canvas()->width() / 2, inspector.canvas()->height() * 3 / 4});
            return inspector.readOut(0) + "; " + inspector.readOut(1);
        };
        QTRY_COMPARE(readOutAtBottom(), "[0, 1, 1]: 4; [0, 1, 1]: -16");
        inspector.visible<QSpinBox>("Position on axis 0").at(0)->stepUp();
        QTRY_COMPARE(readOutAtBottom(), "[1, 1, 1]: 10; [1, 1, 1]: -10");
        QTest::keyClick(inspector.visible<QComboBox>("Rows").at(0), Qt::Key_Down);
        QTRY_COMPARE(inspector.drawnSize(), "3x2");
        QCOMPARE(inspector.heatmap()->drawing()->picture.cells, (std::vector<float>{6, 9, 7, 10, 8, 11}));
    }

    void aLargeTableIsReducedThenRefined()
    {
        const auto table = std::make_shared<WatchedTensor>(counting({3000, 1500}));
        const Inspector inspector({.source = {"a", table}, .target = {"b", table}});
        QTRY_VERIFY(inspector.heatmap(0)->drawing() && inspector.heatmap(1)->drawing());
        QTRY_VERIFY(inspector.heatmap()->drawing()->picture.rows < inspector.height());

        const QPointF middle = inspector.canvas()->rect().center();
        QWheelEvent wheel(middle, middle, {}, {0, 120 * 12}, {}, {}, Qt::NoScrollPhase, false);
        QApplication::sendEvent(inspector.canvas(), &wheel);
        QTRY_VERIFY(!inspector.heatmap(1)->drawing()->picture.isReduced());
        const Picture picture = inspector.heatmap(1)->drawing()->picture;
        QCOMPARE(picture.region, inspector.heatmap(0)->visibleRegion());
        QCOMPARE(picture.at(0, 0), static_cast<float>(picture.region.row * 1500 + picture.region.column));

        QTest::keyClick(inspector.canvas(), Qt::Key_0);
        QCOMPARE(inspector.heatmap(1)->drawing()->picture.region, (Region{0, 0, 3000, 1500}));
        inspector.open("Values");
        inspector.visible<QTableView>("a").at(0)->scrollToBottom();
        QTRY_COMPARE(inspector.visible<QTableView>("a").at(0)->model()->index(2999, 2).data().toString(),
                     "4498502");
        QVERIFY(!table->readOnWindowThread);
    }

    void positionTablesFollowTheirGrids()
    {
        InspectedTensors tensors{
            .source = {"Source", noise({1, 17, 8}, 1)},
            .converted = {"Converted", noise({1, 16, 8}, 2), {3, 5}, 1},
            .target = {"Target", shapeOnlyTensor(DType::Float32, {1, 16, 8}, "shapes only")}};
        Inspector inspector(tensors);
        QCOMPARE(inspector.page(), "Positions");
        QCOMPARE(inspector.statistics(2), "float32 1×16×8 no values");
        QTRY_COMPARE(inspector.drawnSize(0) + " " + inspector.drawnSize(1), "16x8 15x8");
        QCOMPARE(inspector.heatmap()->drawing()->apart.cells,
                 valuesOf(sliced(tensors.source.tensor, 1, 0, 1)));

        QComboBox *view = inspector.visible<QComboBox>().at(0);
        for (const char *sizes : {"4x4 3x5", "16x16 9x25", "4x4 3x5"}) {
            QTest::keyClick(view, Qt::Key_Down);
            QTRY_COMPARE(inspector.drawnSize(0) + " " + inspector.drawnSize(1), sizes);
        }
        QVERIFY(!inspector.heatmap()->drawing()->surface->colours.allGray());
        tensors.converted = {"Converted", noise({1, 37, 8}, 2), {6, 6}, 1};
        inspector.show(tensors);
        QTRY_COMPARE(inspector.drawnSize(1), "6x6");
        inspector.show({.source = {"fc", noise({16, 8}, 1)}});
        QCOMPARE(inspector.page(), "Heatmap");
    }

    void inflatedKernelsShowFrameByFrame()
    {
        const Inspector inspector(
            {.source = {"a", noise({16, 3, 4, 4}, 1)}, .converted = {"b", noise({5, 4, 4, 3, 16}, 1)}});
        QCOMPARE(inspector.page(), "Filters");
        QTRY_COMPARE(inspector.drawnSize(0) + " " + inspector.drawnSize(1), "4x32 20x32");
    }

    void histogramsShareTheirBins()
    {
        const Inspector inspector(
            {.source = {"a", floats({2}, {0, 0})}, .target = {"b", floats({4}, {0, 16, 16, 16})}});
        inspector.open("Histogram");
        const HistogramView *view = inspector.findChild<HistogramView *>();
        QTRY_VERIFY(view->counts());
        QCOMPARE(view->counts()->shares[0].front(), 1.0);
        QCOMPARE(view->counts()->shares[1].back(), 0.75);
        QTest::keyClick(view->findChild<QWidget *>(), Qt::Key_Plus);
        QTRY_VERIFY(view->counts()->binned.low > 0);
    }

    void editingACellAsksForIt()
    {
        const Inspector inspector(
            {.source = {"w", cast(counting({1, 2, 3}), DType::UInt8)}, .editable = true});
        std::vector<std::pair<Shape, Value>> edits;
        connect(&inspector, &TensorInspector::cellEdited, this,
                [&](const Shape &index, const Value &value) { edits.emplace_back(index, value); });
        QTRY_VERIFY(inspector.heatmap()->drawing());
        QTest::qWait(20);
        QTest::mouseDClick(inspector.canvas(), Qt::LeftButton, {},
                           {inspector.canvas()->width() / 2, inspector.canvas()->height() * 3 / 4});
        QCOMPARE(inspector.page(), "Values");
        QTableView *table = inspector.visible<QTableView>("w").at(0);
        const QAbstractItemModelTester tester(table->model());
        QTRY_COMPARE(table->currentIndex().data().toString(), "4");
        for (const char *typed : {"300", "4", "7"}) {
            QTest::keyClick(table, Qt::Key_F2);
            QWidget *editor = table->indexWidget(table->currentIndex());
            QTest::keyClicks(editor, typed);
            QTest::keyClick(editor, Qt::Key_Return);
            QTRY_VERIFY(!table->indexWidget(table->currentIndex()));
        }
        QVERIFY(edits == decltype(edits)({{{0, 1, 1}, 7}}));
    }

    void oddTensorsShowOnEveryPage()
    {
        const std::array<double, 2> huge = {-1e308, 1e308};
        Inspector inspector({});
        for (const TensorPtr &tensor :
             {counting({}), counting({0, 3}), counting({1}), counting({1, 1, 1, 1}),
              tensorInMemory(DType::Float64, {2}, huge.data()),
              tensorInMemory(DType::Complex64, {2}, huge.data()),
              tensorInMemory(DType::Float4E2M1FN, {4}, huge.data()),
              constantTensor(DType::Float32, {1, 5, 2}, std::numeric_limits<double>::quiet_NaN()),
              constantTensor(DType::Bool, {3, 1}, 1)}) {
            inspector.show({.source = {"pos", tensor}, .editable = true});
            for (const char *page : {"Histogram", "Values", "Positions", "Heatmap"}) {
                inspector.open(page);
                QTest::qWait(10);
            }
            QTRY_VERIFY(inspector.heatmap()->drawing() || inspector.heatmap()->message().size() > 10);
            QTRY_VERIFY(!inspector.statistics(0).contains("…"));
        }
    }

    void aFailedReadIsToldInPlace()
    {
        const Inspector inspector({.source = {"a", std::make_shared<WatchedTensor>(counting({2}), true)},
                                   .target = {"b", counting({2})}});
        QTRY_COMPARE(inspector.heatmap(0)->message(), "<b>the disk</b> is gone");
        QTRY_COMPARE(inspector.statistics(1), "float32 2 0 1 0.5 0.5 1 0 0");
        QCOMPARE(inspector.statistics(0), "float32 2 unreadable");
    }

    void nothingIsReadOutOfSight()
    {
        const auto tensor = std::make_shared<WatchedTensor>(counting({2}));
        TensorInspector inspector;
        inspector.show({.source = {"a", tensor}});
        QTest::qWait(30);
        QCOMPARE(tensor->reads.load(), 0);
        inspector.show();
        QTRY_VERIFY(tensor->reads > 0);
    }

    void plotsFollowThePaletteAndExport()
    {
        Inspector inspector({.source = {"a", counting({4, 4})}});
        QTRY_VERIFY(inspector.heatmap()->drawing());
        const QColor dark(1, 2, 3);
        QPalette palette;
        palette.setColor(QPalette::Base, dark);
        inspector.setPalette(palette);
        QTRY_VERIFY(pixelsOf(inspector.canvas(), dark) > 1000);

        const QTemporaryDir folder;
        inspector.visible<QToolButton>("Export this view as a picture").at(0)->click();
        auto *dialog = inspector.findChild<QFileDialog *>();
        dialog->findChild<QLineEdit *>("fileNameEdit")->setText(folder.filePath("map"));
        static_cast<QDialog *>(dialog)->accept();
        QTRY_VERIFY(QImage(folder.filePath("map.png")).width() > inspector.canvas()->width() / 2);
    }
};

QTEST_MAIN(InspectorTest)
#include "inspector_test.moc"
