#include "widgets/jobs/worker_pool.h"

#include <QCoreApplication>
#include <QThreadPool>
#include <QTimer>

#include <utility>

namespace tensorgraft {
namespace {

constexpr int retiringPollMs = 100;

/// The parent of all pools, and the receiver of what they post.
QObject *keeper = nullptr;

void finishAllWork()
{
    for (QThreadPool *pool : keeper->findChildren<QThreadPool *>())
        pool->waitForDone();
    delete std::exchange(keeper, nullptr);
}

void deleteWhenIdle(QThreadPool *pool)
{
    if (pool->waitForDone(0))
        pool->deleteLater();
    else
        QTimer::singleShot(retiringPollMs, pool, [pool] { deleteWhenIdle(pool); });
}

} // namespace

WorkerPool::WorkerPool(int threads) : m_pool(new QThreadPool)
{
    if (!keeper) {
        keeper = new QObject;
        qAddPostRoutine(finishAllWork);
    }
    m_pool->setParent(keeper);
    m_pool->setMaxThreadCount(threads);
}

WorkerPool::~WorkerPool()
{
    deleteWhenIdle(m_pool);
}

void WorkerPool::start(std::function<void()> work)
{
    m_pool->start(std::move(work));
}

void WorkerPool::postToWindow(std::function<void()> action)
{
    QMetaObject::invokeMethod(keeper, std::move(action), Qt::QueuedConnection);
}

} // namespace tensorgraft
