#pragma once

#include <functional>

class QThreadPool;

namespace tensorgraft {

/// Threads whose owner never waits for them: work that was started goes on after it is gone, and only the
/// application's end waits, so that each job can clean up. Work must own all that it uses.
class WorkerPool {
public:
    /// With one thread, work is done in its order.
    explicit WorkerPool(int threads);
    WorkerPool(const WorkerPool &) = delete;
    WorkerPool &operator=(const WorkerPool &) = delete;
    ~WorkerPool();

    void start(std::function<void()> work);
    /// From the work of any pool. What has not been called by the application's end is dropped.
    static void postToWindow(std::function<void()> action);

private:
    QThreadPool *m_pool;
};

} // namespace tensorgraft
