// Measures how long the window's thread is kept from its events, with 100,000 tensors a side.

#include "tests/widgets/workbench.h"
#include "widgets/common/theme.h"
#include "widgets/compare/compare_view.h"

#include <QApplication>
#include <QElapsedTimer>
#include <QFile>
#include <QScrollBar>
#include <QtTest/qtest.h>

#include <cstdio>
#include <ctime>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

constexpr int layers = 100;
constexpr int experts = 250;
constexpr double showBudgetMs = 1000;
constexpr double blockBudgetMs = 50;

double threadCpuMs()
{
    timespec now{};
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
}

/// Times each outermost event. Time on the clock includes waiting for a core.
class TimedApplication : public QApplication {
public:
    using QApplication::QApplication;

    double longestMs = 0;
    double longestCpuMs = 0;

    bool notify(QObject *receiver, QEvent *event) override
    {
        if (receiver->thread() != thread() || m_depth > 0)
            return QApplication::notify(receiver, event);
        bool handled = false;
        time([&] { handled = QApplication::notify(receiver, event); });
        return handled;
    }

    void time(const std::function<void()> &work)
    {
        QElapsedTimer clock;
        clock.start();
        const double cpu = threadCpuMs();
        ++m_depth;
        work();
        --m_depth;
        longestMs = std::max(longestMs, static_cast<double>(clock.nsecsElapsed()) / 1e6);
        longestCpuMs = std::max(longestCpuMs, threadCpuMs() - cpu);
    }

private:
    int m_depth = 0;
};

NamedTensors mixtureOfExperts(const std::string &layer, const std::string &expert,
                              const std::vector<std::string> &leaves)
{
    NamedTensors tensors;
    for (int i = 0; i < layers * experts; ++i) {
        for (const std::string &leaf : leaves)
            tensors.emplace_back(layer + std::to_string(i / experts) + expert + std::to_string(i % experts) +
                                     leaf,
                                 counting({4, 8}));
    }
    return tensors;
}

} // namespace

int main(int argc, char **argv)
{
    TimedApplication application(argc, argv);
    const QTemporaryDir home;
    isolateSettings(home);
    applyTheme(Theme::Light);
    Workbench bench;
    writeCheckpoint(bench.path("a.safetensors"),
                    checkpointOf(mixtureOfExperts("blocks.", ".moe.", {".w1", ".w2", ".w3", ".w4"})));
    writeCheckpoint(bench.path("b.safetensors"),
                    checkpointOf(mixtureOfExperts("layers.", ".experts.", {".w1", ".w2", ".w3", ".w4"})));
    QTest::qWait(300);

    bool holds = true;
    std::printf("%-22s %9s %9s %15s %12s\n", "action", "done (ms)", "all CPU", "longest block",
                "of it on CPU");
    const auto measure = [&](const char *name, const std::function<void()> &action) {
        application.longestMs = application.longestCpuMs = 0;
        QElapsedTimer clock;
        clock.start();
        const std::clock_t cpu = std::clock();
        action();
        bench.settle();
        const auto done = static_cast<double>(clock.elapsed());
        const double allCpu = 1e3 * static_cast<double>(std::clock() - cpu) / CLOCKS_PER_SEC;
        QTest::qWait(250);
        std::printf("%-22s %9.0f %9.0f %15.1f %12.1f\n", name, done, allCpu, application.longestMs,
                    application.longestCpuMs);
        holds = holds && application.longestMs <= blockBudgetMs;
        return done;
    };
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
    measure("merge a second model", [&] {
        bench.window.workspace().dropFiles(
            {bench.path("tuned.safetensors")},
            bench.view(bench.view(Side::Source).isVisible() ? Side::Source : Side::Target)
                .mapToGlobal(QPoint(20, 40)));
        bench.click("Merge It");
    });
    measure("change its weight", [&] { QTest::keyClick(bench.find("m1 weight"), Qt::Key_Up); });
    std::printf("one drop linked %d tensors\n", linked);
    return holds && shown <= showBudgetMs ? 0 : 1;
}
