#pragma once

#include <csignal>
#include <stop_token>

namespace tensorgraft::cli {

/// Turns Ctrl-C, a hang-up and SIGTERM into a request to stop, so that temporary files are removed.
/// A second signal ends the process at once. Call it before any thread starts.
std::stop_token stopOnSignals();

/// Ends the process by the signal that stopped it, as a shell expects.
[[noreturn]] void exitBySignal();

} // namespace tensorgraft::cli
