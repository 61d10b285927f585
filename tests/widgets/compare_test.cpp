#include "core/recipe/format_recipe.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"
#include "tests/support/check.h"
#include "tests/support/tensors.h"
#include "widgets/compare/compare_view.h"
#include "widgets/compare/comparison.h"
#include "widgets/compare/diff_tree_model.h"
#include "widgets/compare/overview_model.h"
#include "widgets/plots/heatmap.h"
#include "widgets/plots/series_plot.h"

#include <QAbstractItemModelTester>
#include <QCheckBox>
#include <QLabel>
#include <QLineEdit>
#include <QPushButton>
#include <QScrollBar>
#include <QSemaphore>
#include <QTabWidget>
#include <QTableView>
#include <QTreeView>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

/// Its reads wait until they are let through, or stopped.
class HeldTensor final : public Tensor {
public:
    explicit HeldTensor(TensorPtr base) : Tensor(base->dtype(), base->shape()), m_base(std::move(base)) {}

    mutable QSemaphore gate;

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        while (!gate.tryAcquire(1, 5))
            context.throwIfStopped();
        gate.release();
        m_base->read(first, count, out, context);
    }

    TensorPtr m_base;
};

TensorPtr weight(unsigned seed)
{
    return noise({12, 12}, seed);
}

TensorPtr transposed(const TensorPtr &matrix)
{
    return permuted(matrix, {1, 0});
}

/// The view, with the least that a window does for it: mends become rules.
struct Workbench {
    PlanRequest request;
    CompareView view;
    QTreeView *tree = named<QTreeView>("Compared tensors");
    QTreeView *mostChanged = named<QTreeView>("Most changed tensors");
    QLineEdit *search = named<QLineEdit>("Search keys");
    OverviewModel *overview = view.findChild<OverviewModel *>();
    QAbstractItemModelTester treeTester{view.findChild<DiffTreeModel *>()};
    QAbstractItemModelTester filterTester{tree->model()};
    QAbstractItemModelTester overviewTester{overview};
    QAbstractItemModelTester mostChangedTester{mostChanged->model()};

    Workbench(const NamedTensors &a, const NamedTensors &b)
        : request{.sources = {{checkpointOf(a)}}, .target = checkpointOf(b)}
    {
        QObject::connect(&view, &CompareView::mendRequested, [this](const Mends &mends) {
            for (const Mend &mend : mends)
                request.recipe.rules.push_back(
                    {.from = mend.sources, .to = {mend.targetKey}, .ops = mend.ops});
            request.recipe = parseRecipe(formatRecipe(request.recipe));
            view.compare(request);
        });
        view.resize(1600, 700);
        view.compare(request);
        view.show();
    }

    template <typename Widget>
    Widget *named(const QString &name) const
    {
        const QList<Widget *> all = view.findChildren<Widget *>();
        return *std::ranges::find(all, name, &QWidget::accessibleName);
    }
    QStringList listed() const
    {
        QStringList keys;
        for (int row = 0; row < mostChanged->model()->rowCount(); ++row)
            keys << mostChanged->model()->index(row, 0).data().toString();
        return keys;
    }
    std::vector<double> plotted(const char *name) const
    {
        return static_cast<SeriesPlot *>(view.findChild<QWidget *>(name))->values();
    }
    QString label(const char *name) const { return view.findChild<QLabel *>(name)->text(); }
    QString finalSummary() const { return view.isComparing() ? QString() : label("summary"); }
    QPushButton *button(const char *name) const { return view.findChild<QPushButton *>(name); }
    QString rows(const QModelIndex &parent = {}) const
    {
        QStringList names;
        for (int row = 0; row < tree->model()->rowCount(parent); ++row) {
            const QModelIndex index = tree->model()->index(row, 0, parent);
            names << index.data().toString() +
                         (tree->model()->hasChildren(index) ? "(" + rows(index) + ")" : "");
        }
        return names.join(' ');
    }
};

} // namespace

class CompareTest : public QObject {
    Q_OBJECT

private slots:
    void aPlantedTransposeIsFoundAndMended()
    {
        const Workbench bench(
            {{"l.0.w", weight(0)}, {"l.1.w", weight(1)}, {"l.2.w", weight(2)}, {"l.3.w", weight(3)}},
            {{"l.0.w", weight(0)},
             {"l.1.w", transposed(weight(1))},
             {"l.2.w", transposed(weight(2))},
             {"l.3.w", transposed(weight(3))}});
        QTRY_COMPARE(bench.finalSummary(), "1 identical, 3 changed");
        VERIFY_CONTAINS(bench.label("explanation").toStdString(), "permute: [1, 0]");
        const QList<Heatmap *> heatmaps = bench.view.findChildren<Heatmap *>();
        QTRY_VERIFY(heatmaps[2]->drawing());
        QCOMPARE(heatmaps[2]->drawing()->picture.at(0, 1), valuesOf(weight(1))[1] - valuesOf(weight(1))[12]);
        QCOMPARE(heatmaps[2]->range().low, -heatmaps[2]->range().high);

        QTest::mouseClick(bench.button("mend"), Qt::LeftButton);
        QTRY_COMPARE(bench.finalSummary(), "2 identical, 2 changed");
        QCOMPARE(bench.label("explanation"), "= identical");
        QVERIFY(!bench.button("mend")->isVisible());

        const auto *grid = bench.overview->parent()->findChild<QTableView *>();
        QTest::mouseClick(grid->viewport(), Qt::LeftButton, {},
                          grid->visualRect(bench.overview->index(0, 3)).center());
        QCOMPARE(bench.tree->currentIndex().data().toString(), "3.w");
        QTest::mouseClick(bench.button("mendAll"), Qt::LeftButton);
        QTRY_COMPARE(bench.finalSummary(), "4 identical");
    }

    void swappedKeysAreMendedTogether()
    {
        const Workbench bench({{"k", weight(0)}, {"q", weight(1)}}, {{"k", weight(1)}, {"q", weight(0)}});
        QTRY_COMPARE(bench.finalSummary(), "2 changed");
        QTest::mouseClick(bench.button("mend"), Qt::LeftButton);
        QTRY_COMPARE(bench.finalSummary(), "2 identical");
    }

    void theTreeSortsAndFilters()
    {
        const Workbench bench(
            {{"a.x", floats({2}, {1, 2})}, {"a.y", weight(0)}, {"b", floats({2}, {1, 2})}, {"c", weight(1)}},
            {{"a.x", floats({2}, {1, 2.01F})},
             {"a.y", weight(0)},
             {"b", floats({2}, {1, 3})},
             {"d", weight(2)}});
        QTRY_COMPARE(bench.finalSummary(), "1 identical, 2 changed, 1 only in A, 1 only in B");
        QCOMPARE(bench.rows(), "a(x y) b c d");
        bench.tree->sortByColumn(DiffTreeModel::RelativeColumn, Qt::DescendingOrder);
        QCOMPARE(bench.rows(), "c d b a(x y)");
        bench.view.findChild<QCheckBox *>()->click();
        QCOMPARE(bench.rows(), "c d b a(x)");

        auto *atol = bench.view.findChild<QLineEdit *>("atol");
        atol->setText("0.1");
        QTest::keyClick(atol, Qt::Key_Return);
        QTRY_COMPARE(bench.finalSummary(), "1 identical, 1 close, 1 changed, 1 only in A, 1 only in B");
        QCOMPARE(bench.rows(), "c d b");
        QTest::keyClicks(bench.search, "B");
        QTRY_COMPARE(bench.rows(), "b");
    }

    void theMostChangedAreListedAndShowHowTheyMoved()
    {
        const TensorPtr zeros = constantTensor(DType::Float32, {4, 3}, 0);
        const Workbench bench({{"a.little", floats({2}, {1, 2})},
                               {"a.same", weight(0)},
                               {"b.rows", zeros},
                               {"c.more", floats({2}, {1, 2})}},
                              {{"a.little", floats({2}, {1, 2.01F})},
                               {"a.same", weight(0)},
                               {"b.rows", floats({4, 3}, {0, 0, 0, 3, 0, 4, 0, 0, 0, 0, 2, 0})},
                               {"c.more", floats({2}, {1, 3})}});
        QTRY_COMPARE(bench.finalSummary(), "1 identical, 3 changed");
        QCOMPARE(bench.listed(), (QStringList{"b.rows", "c.more", "a.little"}));
        QCOMPARE(bench.mostChanged->currentIndex().row(), 0);
        VERIFY_CONTAINS(bench.label("explanation").toStdString(), "2 rows changed");
        QTRY_COMPARE(bench.plotted("Norm by row"), (std::vector<double>{0, 5, 0, 2}));
        QCOMPARE(bench.plotted("Norm by column"), (std::vector<double>{3, 2, 4}));
        QTRY_COMPARE(bench.plotted("Spectrum").size(), 3U);
        QCOMPARE(bench.plotted("Spectrum")[0], 5.0);
        QCOMPARE(bench.plotted("Spectrum")[1], 2.0);

        bench.named<QTabWidget>("Lists")->setCurrentWidget(bench.mostChanged);
        QTest::keyClicks(bench.search, "MORE");
        QTest::keyClick(bench.search, Qt::Key_Down);
        QCOMPARE(bench.listed(), QStringList{"c.more"});
        QCOMPARE(bench.view.focusWidget(), bench.mostChanged);
        QCOMPARE(bench.tree->currentIndex().data().toString(), "c.more");
        QTRY_COMPARE(bench.plotted("Norm by column"), (std::vector<double>{0, 1}));
    }

    void aNarrowViewGivesTheListsItsWidth()
    {
        Workbench bench({{"w", weight(0)}}, {{"w", weight(1)}});
        const QWidget *overview = qobject_cast<QWidget *>(bench.overview->parent());
        QTRY_COMPARE(bench.finalSummary(), "1 changed");
        QVERIFY(overview->isVisible());
        bench.view.resize(860, 620);
        QTRY_VERIFY(!overview->isVisible());
        QTRY_COMPARE(bench.tree->horizontalScrollBar()->maximum(), 0);
        bench.view.resize(1600, 700);
        QTRY_VERIFY(overview->isVisible() && bench.tree->isVisible());
    }

    void rowsFillInAndTheWorkCanBeStopped()
    {
        const auto held = std::make_shared<HeldTensor>(weight(1));
        const Workbench bench({{"a", weight(0)}, {"b", held}}, {{"a", weight(0)}, {"b", weight(1)}});
        QTRY_COMPARE(bench.label("summary"), "1 identical, 1 not compared yet");
        QCOMPARE(bench.tree->model()->index(1, DiffTreeModel::StatusColumn).data().toString(), "… not yet");
        bench.button("stopOrResume")->click();
        QTRY_COMPARE(bench.finalSummary(), "1 identical, 1 not compared yet");
        held->gate.release();
        bench.button("stopOrResume")->click();
        QTRY_COMPARE(bench.finalSummary(), "2 identical");
    }

    void troubleIsToldInPlace()
    {
        Workbench bench({{"v", weight(0)}, {"w", weight(1)}}, {{"w", weight(0)}});
        bench.request.recipe = parseRecipe("tensorgraft: 1\nrules:\n  - {from: v, to: w}\n");
        bench.view.compare(bench.request);
        QTRY_COMPARE(bench.finalSummary(), "1 identical, 1 only in A");
        QCOMPARE(bench.rows(), "w w");
        bench.request.sourceRoot = "absent";
        bench.view.compare(bench.request);
        QTRY_VERIFY(bench.label("trouble").contains("absent"));
        QCOMPARE(bench.rows(), "");
        bench.view.compare({});
        QVERIFY(!bench.tree->isVisible());
    }

    void keysStayText()
    {
        const NamedTensors tensors = {
            {"=1+1", weight(0)}, {"0.10", weight(0)}, {"<b>\"a\",\nb", weight(0)}, {"plain", weight(0)}};
        const Workbench bench(tensors, tensors);
        QTRY_COMPARE(bench.finalSummary(), "4 identical");
        const QByteArray csv = bench.view.findChild<Comparison *>()->csv()();
        for (const char *row :
             {"\n\"'=1+1\",identical,", "\n\"'0.10\",", "\n\"'<b>\"\"a\"\",\\x0ab\",", "\n\"plain\","})
            VERIFY_CONTAINS(csv.toStdString(), row);
        for (int row = 0; row < 4; ++row)
            QVERIFY(!bench.tree->model()->index(row, 0).data(Qt::ToolTipRole).toString().contains("<b>"));
        for (const QLabel *label : bench.view.findChildren<QLabel *>())
            QCOMPARE(label->textFormat(), Qt::PlainText);
    }
};

QTEST_MAIN(CompareTest)
#include "compare_test.moc"
