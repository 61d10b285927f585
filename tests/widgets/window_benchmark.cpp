// Measures how long the window's thread is kept from its events, with 100,000 tensors a side.

#include "tests/widgets/event_timing.h"
#include "widgets/compare/compare_view.h"

#include <QFile>
#include <QScrollBar>
#include <QtTest/qtest.h>

#include <cstdio>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

constexpr double showBudgetMs = 1000;

} // namespace

int main(int argc, char **argv)
{
    TimedApplication application(argc, argv);
    Workbench bench;
    writeCheckpoint(bench.path("a.safetensors"),
                    checkpointOf(mixtureOfExperts("blocks.", ".moe.", {".w1", ".w2", ".w3", ".w4"})));
    writeCheckpoint(bench.path("b.safetensors"),
                    checkpointOf(mixtureOfExperts("layers.", ".experts.", {".w1", ".w2", ".w3", ".w4"})));
    QTest::qWait(300);

    bool holds = true;
    ActionTimer measure(application, bench);
    // What the workbench calls directly is no event, so it is timed here.
    const auto trigger = [&](const QString &text) {
        return [&, action = bench.action(text)] { application.time([action] { action->trigger(); }); };
    };

    const double shown = measure("open both", [&] {
        bench.document.open(Side::Source, bench.path("a.safetensors"));
        bench.document.open(Side::Target, bench.path("b.safetensors"));
    });
    measure("drop",
            [&] { bench.drop(Side::Source, {"blocks.0.moe.0"}, Side::Target, "layers.0.experts.0"); });
    const int linked =
        bench.document.mapping()->side(Side::Target).totals[static_cast<std::size_t>(Status::Mapped)];
    measure("undo", trigger("Undo Link"));
    measure("next problem", trigger("Next Problem"));
    measure("redo", trigger("Redo Link"));
    measure("unfold layers", trigger("Fold Identical Layers"));
    measure("expand groups", trigger("Expand Groups"));
    measure("scroll", [&] {
        QScrollBar *bar = bench.view(Side::Source).verticalScrollBar();
        for (int step = 0; step <= 50; ++step) {
            application.time([&] { bar->setValue(bar->maximum() * step / 50); });
            QTest::qWait(1);
        }
    });
    measure("select all", [&] { application.time([&] { bench.view(Side::Source).selectAll(); }); });
    for (const char *words : {"w", "7.w3", "4x8 float32", ""})
        measure(("search '" + std::string(words) + '\'').c_str(), [&] { bench.typeInto("Search", words); });
    measure("convert", [&] {
        trigger("Convert…")();
        bench.typeInto("Output path", bench.path("out.safetensors"));
        bench.click("Write");
        holds =
            QTest::qWaitFor([&] { return bench.textOf("Conversion status").startsWith("Wrote"); }, 120'000) &&
            holds;
    });
    const auto *comparison = bench.window.findChild<CompareView *>();
    const auto untilCompared = [&](const QString &text) {
        return [&, action = trigger(text)] {
            action();
            bench.settle();
            holds = QTest::qWaitFor([&] { return !comparison->isComparing(); }, 120'000) && holds;
        };
    };
    measure("compare", untilCompared("Compare"));
    measure("undo while comparing", untilCompared("Undo Link"));
    bench.trigger("Map");
    bench.click("Close");
    measure("view one file", [&] {
        bench.document.closeTarget();
        bench.document.newRecipe();
    });
    measure("scan", [&, scan = trigger("Scan Values")] {
        scan();
        holds = QTest::qWaitFor([&] { return bench.textOf("Scan status").startsWith("Scanned"); }, 120'000) &&
                holds;
    });
    measure("config", trigger("Config"));
    bench.trigger("Map");
    QFile::copy(bench.path("a.safetensors"), bench.path("tuned.safetensors"));
    measure("drop a second model", [&] {
        bench.window.workspace().dropFiles(
            {bench.path("tuned.safetensors")},
            bench.view(bench.view(Side::Source).isVisible() ? Side::Source : Side::Target)
                .mapToGlobal(QPoint(20, 40)));
    });
    measure("merge it", [&] { bench.click("Merge It"); });
    measure("change its weight", [&] { QTest::keyClick(bench.find("m1 weight"), Qt::Key_Up); });
    std::printf("one drop linked %d tensors\n", linked);
    return holds && measure.isWithinBudget() && shown <= showBudgetMs ? 0 : 1;
}
