#include "app/python/native/watch.h"

#include <future>
#include <mutex>

namespace tensorgraft::python {

namespace nb = nanobind;

void watch(nb::handle show, const Work &work)
{
    struct Progress {
        jobs::Stage stage;
        std::int64_t done = 0;
        std::int64_t total = 0;
    };
    std::mutex mutex;
    Progress progress;
    const StageListener onStage = [&](const jobs::Stage &stage) {
        const std::scoped_lock lock(mutex);
        progress = {stage};
    };
    const std::stop_source stop;
    const Context context{.stop = stop.get_token(), .onProgress = [&](std::int64_t done, std::int64_t total) {
                              const std::scoped_lock lock(mutex);
                              progress.done = done;
                              progress.total = total;
                          }};

    std::future<void> running =
        std::async(std::launch::async, [&] { jobs::asGuest(context.stop, [&] { work(context, onStage); }); });
    const auto hasEnded = [&] {
        const nb::gil_scoped_release others;
        return running.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready;
    };
    try {
        while (!hasEnded()) {
            if (PyErr_CheckSignals() != 0)
                throw nb::python_error();
            const Progress now = [&] {
                const std::scoped_lock lock(mutex);
                return progress;
            }();
            show(now.stage.activity.c_str(), now.stage.countsBytes, now.done, now.total);
        }
    } catch (...) {
        stop.request_stop();
        const nb::gil_scoped_release others;
        running.wait();
        throw;
    }
    running.get();
}

} // namespace tensorgraft::python
