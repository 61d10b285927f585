#include "core/formats/hdf5/rehearsal.h"

#include "core/base/guest.h"
#include "core/formats/hdf5/guest_rehearsal.h"
#include "core/io/descriptor.h"
#include "core/io/paths.h"

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

namespace tensorgraft::hdf5 {
namespace {

constexpr int cpuSecondsForEachObject = 5;
constexpr std::int64_t slowestBytesPerSecond = 1 << 20;
/// A child that waits this long, for a slow disk or a lock, says nothing about the file.
constexpr int patienceMilliseconds = 120'000;
constexpr rlim_t extraMemory = rlim_t{2} << 30U;

bool isChild = false;

void limit(int resource, rlim_t most)
{
    const rlimit both{most, most};
    ::setrlimit(resource, &both);
}

void limitMemory()
{
    std::array<char, 64> pages{};
    const Descriptor status(::open("/proc/self/statm", O_RDONLY | O_CLOEXEC));
    if (::read(status.get(), pages.data(), pages.size() - 1) > 0)
        limit(RLIMIT_AS, std::strtoull(pages.data(), nullptr, 10) * ::sysconf(_SC_PAGESIZE) + extraMemory);
}

[[noreturn]] void runChild(const std::function<void()> &action, int done)
{
    ::close(STDERR_FILENO);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGVTALRM})
        std::signal(fault, SIG_DFL);
    limit(RLIMIT_CORE, 0);
    isChild = true;
    noteRehearsalProgress();
    limitMemory();
    try {
        action();
    } catch (const std::bad_alloc &) {
        ::_exit(1);
    } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): the real run reports it
    }
    ::_exit(::write(done, "", 1) == 1 ? 0 : 1);
}

} // namespace

void noteRehearsalProgress(std::int64_t bytes)
{
    const itimerval timer{.it_value = {.tv_sec = cpuSecondsForEachObject + bytes / slowestBytesPerSecond}};
    if (isChild)
        ::setitimer(ITIMER_VIRTUAL, &timer, nullptr);
}

void rehearse(const ByteSource &file, const std::function<void()> &action, const Context &context,
              Rehearsed what)
{
    // Other sources take locks, which a thread that does not come along into the child might hold.
    if (!file.fileRange(0) || needsNetwork(file))
        return;
    if (isGuest())
        return rehearseInHelper(file, what, context);
    // Where no process can be started, the file is simply read without a rehearsal.
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0)
        return;
    const Descriptor fromChild(ends[0]);
    const pid_t child = ::fork();
    if (child == 0)
        runChild(action, ends[1]);
    ::close(ends[1]);
    if (child < 0)
        return;

    pollfd wanted{.fd = fromChild.get(), .events = POLLIN};
    bool hasEnded = false;
    for (int waited = 0; !hasEnded && waited < patienceMilliseconds && !context.stop.stop_requested();
         waited += 50)
        hasEnded = ::poll(&wanted, 1, 50) > 0;
    if (!hasEnded)
        ::kill(child, SIGKILL);
    while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
    context.throwIfStopped();
    if (hasEnded && (wanted.revents & POLLIN) == 0)
        throw DamagedFile(file.name());
}

} // namespace tensorgraft::hdf5
