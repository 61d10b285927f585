#pragma once

#include "core/jobs/call.h"

#include <nanobind/nanobind.h>

namespace tensorgraft::python {

using StageListener = std::function<void(const jobs::Stage &)>;
using Work = std::function<void(const Context &, const StageListener &)>;

/// Runs the work on a thread of its own, while this one waits without the GIL. Now and then it lets Python
/// handle its signals, and calls `show(activity, counts_bytes, done, total)`. What either raises stops the
/// work, and is raised once that has cleared up.
void watch(nanobind::handle show, const Work &work);

} // namespace tensorgraft::python
