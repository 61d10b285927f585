#pragma once

#include "core/base/error.h"

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>

namespace tensorgraft {

/// What a running job hands down to everything that reads tensor data.
/// The callbacks may be called from any thread.
struct Context {
    std::stop_token stop;
    /// Where LibTorch computes: auto, cpu, cuda or cuda:N.
    std::string device = "auto";
    /// For what only the values reveal, such as a cast that overflows.
    std::function<void(const std::string &)> onWarning;
    std::function<void(std::int64_t done, std::int64_t total)> onProgress;

    void throwIfStopped() const
    {
        if (stop.stop_requested())
            throw Cancelled();
    }
    void warn(const std::string &message) const
    {
        if (onWarning)
            onWarning(message);
    }
    void progress(std::int64_t done, std::int64_t total) const
    {
        if (onProgress)
            onProgress(done, total);
    }
};

} // namespace tensorgraft
