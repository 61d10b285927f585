#pragma once

#include "tests/widgets/workbench.h"
#include "widgets/common/theme.h"

#include <QApplication>
#include <QElapsedTimer>
#include <QtTest/qtest.h>

#include <cstdio>
#include <ctime>

// What the window's benchmarks share.
namespace tensorgraft::testing {

constexpr double blockBudgetMs = 50;

inline double threadCpuMs()
{
    timespec now{};
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
}

/// Times each outermost event. Time on the clock includes waiting for a core.
class TimedApplication : public QApplication {
public:
    TimedApplication(int &argc, char **argv) : QApplication(argc, argv)
    {
        isolateSettings(m_home);
        applyTheme(Theme::Light);
    }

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
    QTemporaryDir m_home;
    int m_depth = 0;
};

/// Prints a table with a row for each action.
class ActionTimer {
public:
    ActionTimer(TimedApplication &application, Workbench &bench) : m_application(application), m_bench(bench)
    {
        std::printf("%-22s %9s %9s %15s %12s\n", "action", "done (ms)", "all CPU", "longest block",
                    "of it on CPU");
    }

    /// Returns the milliseconds until the window had settled.
    double operator()(const char *name, const std::function<void()> &action)
    {
        m_application.longestMs = m_application.longestCpuMs = 0;
        QElapsedTimer clock;
        clock.start();
        const std::clock_t cpu = std::clock();
        action();
        m_bench.settle();
        const auto done = static_cast<double>(clock.elapsed());
        const double allCpu = 1e3 * static_cast<double>(std::clock() - cpu) / CLOCKS_PER_SEC;
        QTest::qWait(250);
        std::printf("%-22s %9.0f %9.0f %15.1f %12.1f\n", name, done, allCpu, m_application.longestMs,
                    m_application.longestCpuMs);
        std::fflush(stdout);
        m_isWithinBudget = m_isWithinBudget && m_application.longestMs <= blockBudgetMs;
        return done;
    }

    bool isWithinBudget() const { return m_isWithinBudget; }

private:
    TimedApplication &m_application;
    Workbench &m_bench;
    bool m_isWithinBudget = true;
};

/// 100,000 tensors, given four leaves.
inline NamedTensors mixtureOfExperts(const std::string &layer, const std::string &expert,
                                     const std::vector<std::string> &leaves)
{
    constexpr int layers = 100;
    constexpr int experts = 250;
    NamedTensors tensors;
    for (int i = 0; i < layers * experts; ++i) {
        for (const std::string &leaf : leaves)
            tensors.emplace_back(layer + std::to_string(i / experts) + expert + std::to_string(i % experts) +
                                     leaf,
                                 counting({4, 8}));
    }
    return tensors;
}

} // namespace tensorgraft::testing
