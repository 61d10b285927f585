#pragma once

#include <QThreadPool>

#include <memory>

namespace tensorgraft {

/// As make_shared. Freeing a large plan takes long enough to be felt, and the window's thread usually lets go
/// last.
template <typename Large, typename... Parts>
std::shared_ptr<Large> freedOnWorker(Parts &&...parts)
{
    return {new Large(std::forward<Parts>(parts)...), [](const Large *owned) {
                if (QThreadPool *pool = QThreadPool::globalInstance())
                    pool->start([owned] { delete owned; });
                else
                    delete owned;
            }};
}

} // namespace tensorgraft
