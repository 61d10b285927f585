#include "widgets/jobs/job_runner.h"

#include "core/storage/hub_scope.h"

#include <algorithm>
#include <atomic>
#include <chrono>

namespace tensorgraft {

namespace {

using Clock = std::chrono::steady_clock;

constexpr auto progressInterval = std::chrono::milliseconds(50);
/// A job that is slow to notice its stop must not hold up the next one.
constexpr int threadsPerRunner = 3;

QString errorOf(const std::function<void(const Context &)> &work, const Context &context)
{
    try {
        context.throwIfStopped();
        const HubScope scope(context.stop);
        work(context);
        return {};
    } catch (const std::bad_alloc &) {
        return JobRunner::tr("out of memory");
    } catch (const std::exception &error) {
        return QString::fromUtf8(error.what());
    }
}

/// Used only on the window's thread.
std::vector<const JobRunner *> liveRunners;

} // namespace

JobRunner::JobRunner(QObject *parent) : QObject(parent), m_pool(threadsPerRunner)
{
    liveRunners.push_back(this);
}

JobRunner::~JobRunner()
{
    m_stop.request_stop();
    std::erase(liveRunners, this);
}

void JobRunner::post(const Context &job, std::function<void()> action)
{
    WorkerPool::postToWindow([stop = job.stop, action = std::move(action)] {
        const auto listens = [&](const JobRunner *runner) { return stop == runner->m_stop.get_token(); };
        if (std::ranges::any_of(liveRunners, listens))
            action();
    });
}

void JobRunner::cancel()
{
    std::exchange(m_stop, {}).request_stop();
    setRunning(false);
}

void JobRunner::launch(std::function<void(const Context &)> work, std::function<void(const QString &)> done)
{
    std::exchange(m_stop, {}).request_stop();
    m_pool.start([this, context = newContext(), work = std::move(work), done = std::move(done)]() mutable {
        const QString error = errorOf(work, context);
        post(context, [this, error, done = std::move(done)] {
            // The signal comes last, since `done` may start the next job, and a slot may too.
            m_running = false;
            done(error);
            if (!m_running)
                emit runningChanged(false);
        });
    });
    setRunning(true);
}

Context JobRunner::newContext()
{
    const Context job{m_stop.get_token()};
    Context context = job;
    context.onDiagnostic = [this, job](const Diagnostic &told) {
        post(job, [this, message = told.message] { emit warned(QString::fromStdString(message)); });
    };
    const auto lastReport = std::make_shared<std::atomic<Clock::time_point>>();
    context.onProgress = [this, job, lastReport](std::int64_t done, std::int64_t total) {
        const auto now = Clock::now();
        if (done < total && now - lastReport->load() < progressInterval)
            return;
        lastReport->store(now);
        post(job, [this, done, total] { emit progressed(done, total); });
    };
    return context;
}

void JobRunner::setRunning(bool running)
{
    if (std::exchange(m_running, running) != running)
        emit runningChanged(running);
}

} // namespace tensorgraft
