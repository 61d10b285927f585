#include "core/io/aside.h"

#include "core/base/error.h"
#include "core/base/guest.h"

#include <algorithm>
#include <cerrno>
#include <fcntl.h>
#include <future>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <thread>

namespace tensorgraft {
namespace {

/// Runs `work(channel)` in a child that holds `files` and nothing else, and returns our end of the channel,
/// or a closed one when there is no child. Other threads' locks are frozen there: system calls only.
template <typename Work>
Descriptor startChild(std::vector<int> files, Work work)
{
    int ends[2];
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return Descriptor();
    Descriptor ours(ends[0]);
    const Descriptor theirs(ends[1]);
    files.push_back(theirs.get());
    std::ranges::sort(files);
    const pid_t child = ::fork();
    if (child == 0) {
        int from = 0;
        for (const int kept : files) {
            if (kept > from)
                ::close_range(from, kept - 1, 0);
            from = kept + 1;
        }
        // Older kernels lack close_range, and the child would wait for its own copy of our end.
        if (::close_range(from, ~0U, 0) != 0)
            ::close(ours.get());
        work(theirs.get());
        ::_exit(0);
    }
    if (child < 0)
        return Descriptor();
    std::thread([child] { ::waitpid(child, nullptr, 0); }).detach();
    return ours;
}

int syncOnThread(const Descriptor &file, const std::stop_token &stop)
{
    Descriptor copy(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
    if (!copy.isOpen())
        return ::fsync(file.get());
    std::packaged_task<int()> sync([own = std::move(copy)] { return ::fsync(own.get()) == 0 ? 0 : errno; });
    std::future<int> cause = sync.get_future();
    std::thread(std::move(sync)).detach();
    while (cause.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
        if (stop.stop_requested())
            throw Cancelled();
    }
    errno = cause.get();
    return errno == 0 ? 0 : -1;
}

} // namespace

int syncAside(const Descriptor &file, const std::stop_token &stop)
{
    if (isGuest())
        return syncOnThread(file, stop);
    const Descriptor channel = startChild({file.get()}, [&](int parent) {
        const int cause = ::fsync(file.get()) == 0 ? 0 : errno;
        ::send(parent, &cause, sizeof cause, MSG_NOSIGNAL);
    });
    if (!channel.isOpen())
        return ::fsync(file.get());
    for (pollfd answer{channel.get(), POLLIN}; ::poll(&answer, 1, 10) <= 0;) {
        if (stop.stop_requested())
            throw Cancelled();
    }
    // A child that was killed may have taken a disk's error with it.
    int cause = 0;
    errno = ::recv(channel.get(), &cause, sizeof cause, MSG_WAITALL) == sizeof cause ? cause : EINTR;
    return errno == 0 ? 0 : -1;
}

void closeAside(std::vector<Descriptor> files)
{
    if (isGuest()) {
        std::thread([own = std::move(files)]() mutable { own.clear(); }).detach();
        return;
    }
    std::vector<int> numbers(files.size());
    std::ranges::transform(files, numbers.begin(), &Descriptor::get);
    // The last to close a file frees it, so the child waits until we have.
    const Descriptor channel = startChild(std::move(numbers), [](int parent) {
        char nothing = 0;
        ::recv(parent, &nothing, 1, 0);
    });
    files.clear();
}

} // namespace tensorgraft
