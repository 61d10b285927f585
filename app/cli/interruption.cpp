#include "app/cli/interruption.h"

#include <atomic>
#include <cstdlib>
#include <thread>

namespace tensorgraft::cli {
namespace {

std::atomic<int> receivedSignal = SIGINT;

} // namespace

std::stop_token stopOnSignals()
{
    // Past a limit on file size, a write should fail with an error instead of killing us.
    std::signal(SIGXFSZ, SIG_IGN);
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
        // What `nohup` ignores stays ignored.
        if (struct sigaction action{};
            sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, number);
    }
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    std::stop_source source;
    std::thread([signals, source] {
        int number = 0;
        sigwait(&signals, &number);
        receivedSignal = number;
        source.request_stop();
        sigwait(&signals, &number);
        exitBySignal();
    }).detach();
    return source.get_token();
}

void exitBySignal()
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, receivedSignal);
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    std::raise(receivedSignal);
    std::_Exit(128 + receivedSignal);
}

} // namespace tensorgraft::cli
