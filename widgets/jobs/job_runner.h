#pragma once

#include "core/base/context.h"
#include "widgets/jobs/worker_pool.h"

#include <QObject>

#include <memory>
#include <optional>

namespace tensorgraft {

/// What a job gave: a value, or else the reason why not.
template <typename Result>
struct Outcome {
    std::optional<Result> value;
    QString error;
};

/// Runs work in the background, where only the latest request counts. Nothing waits, not even the
/// destructor, so a job owns all that it uses; it may hold `this` only to hand it to what it posts.
class JobRunner : public QObject {
    Q_OBJECT

public:
    explicit JobRunner(QObject *parent = nullptr);
    ~JobRunner() override;

    /// Cancels the running job, and calls `work(context)` on a worker. Then calls `done(Outcome<Result>)` on
    /// this object's thread, unless it was cancelled meanwhile. `work` returns a value, and may throw.
    template <typename Work, typename Done>
    void start(Work work, Done done)
    {
        using Result = std::invoke_result_t<Work &, const Context &>;
        const auto result = std::make_shared<std::optional<Result>>();
        launch([work = std::move(work),
                result](const Context &context) mutable { result->emplace(work(context)); },
               [done = std::move(done), result](const QString &error) mutable {
                   done(Outcome<Result>{std::move(*result), error});
               });
    }

    /// From inside a job, for results that arrive in parts: calls `action` on the window's thread,
    /// unless it was cancelled meanwhile, or its runner is gone.
    static void post(const Context &job, std::function<void()> action);

    /// Nothing more is heard from the running job.
    void cancel();
    /// Asks the job to stop, and still hears its answer: it may just have finished, or have work to hand
    /// over.
    void askToStop() { m_stop.request_stop(); }
    /// Holds until the next job starts.
    bool wasAskedToStop() const { return m_stop.stop_requested(); }
    bool isRunning() const { return m_running; }

signals:
    void runningChanged(bool running);
    /// At most 20 times a second, and when `done` reaches `total`.
    void progressed(qint64 done, qint64 total);
    /// From a preview, which only shows values. A job of core/jobs has its diagnostics in its result.
    void warned(const QString &message);

private:
    void launch(std::function<void(const Context &)> work, std::function<void(const QString &error)> done);
    Context newContext();
    void setRunning(bool running);

    /// Only the job that has its token is heard.
    std::stop_source m_stop;
    bool m_running = false;
    WorkerPool m_pool;
};

} // namespace tensorgraft
