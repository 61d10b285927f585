#pragma once

#include <QThreadPool>

#include <memory>

namespace tensorgraft {

/// Freeing a large plan takes long enough to be felt, and the window's thread usually lets go last.
template <typename Large>
std::shared_ptr<Large> freedOnWorker(Large value)
{
    return {new Large(std::move(value)), [](const Large *owned) {
                if (QThreadPool *pool = QThreadPool::globalInstance())
                    pool->start([owned] { delete owned; });
                else
                    delete owned;
            }};
}

} // namespace tensorgraft
