#include "core/io/helper_process.h"

#include "core/base/error.h"
#include "core/base/installation.h"
#include "core/base/text.h"

#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

namespace tensorgraft {
namespace {

constexpr int firstChannel = STDERR_FILENO + 1;

/// `ends` lie above the numbers that they get.
pid_t spawn(std::string program, std::string service, const std::vector<Descriptor> &ends)
{
    posix_spawn_file_actions_t files;
    ::posix_spawn_file_actions_init(&files);
    ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    int number = firstChannel;
    for (const Descriptor &end : ends)
        ::posix_spawn_file_actions_adddup2(&files, end.get(), number++);
    ::posix_spawn_file_actions_addclosefrom_np(&files, number);

    posix_spawnattr_t attributes;
    ::posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    ::posix_spawnattr_setsigmask(&attributes, &signals);
    // A host that ignores it would keep the helper from learning how its own children end.
    sigaddset(&signals, SIGCHLD);
    ::posix_spawnattr_setsigdefault(&attributes, &signals);
    ::posix_spawnattr_setflags(&attributes,
                               POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    std::string option(HelperProcess::option);
    std::string count = std::to_string(ends.size());
    const std::array<char *, 5> words = {program.data(), option.data(), service.data(), count.data()};
    pid_t id = 0;
    const int failure = ::posix_spawn(&id, program.c_str(), &files, &attributes, words.data(), environ);
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&files);
    if (failure != 0) {
        errno = failure;
        throwSystemError(program, "start it");
    }
    return id;
}

} // namespace

HelperProcess::HelperProcess(const std::string &service, std::size_t channelCount)
{
    const std::string program = programPath("tensorgraft");
    const int aboveChannels = firstChannel + static_cast<int>(channelCount);
    std::vector<Descriptor> theirs;
    while (m_channels.size() < channelCount) {
        std::array<int, 2> ends{};
        if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
            throwSystemError(program, "connect to it");
        m_channels.emplace_back(Descriptor(ends[0]));
        const Descriptor other(ends[1]);
        if (!theirs.emplace_back(::fcntl(other.get(), F_DUPFD_CLOEXEC, aboveChannels)).isOpen())
            throwSystemError(program, "connect to it");
    }
    m_id = spawn(program, service, theirs);
}

HelperProcess::~HelperProcess()
{
    end();
}

int HelperProcess::end()
{
    std::call_once(m_ended, [this] {
        // A host that collects all children may have freed the number already.
        if (::waitpid(m_id, &m_status, WNOHANG) != 0)
            return;
        ::kill(-m_id, SIGKILL);
        while (::waitpid(m_id, &m_status, 0) < 0 && errno == EINTR) {
        }
    });
    return m_status;
}

Channel::Message HelperProcess::receive(const std::stop_token &stop, std::size_t index)
{
    if (std::optional<Channel::Message> message = m_channels[index].receive(stop))
        return std::move(*message);
    const int status = end();
    throw FileError(
        programPath("tensorgraft"),
        !WIFSIGNALED(status) ? fmt::format("it ended with status {}, and no answer", WEXITSTATUS(status))
        : WTERMSIG(status) == SIGKILL ? "it was killed, perhaps for want of memory"
                                      : fmt::format("it crashed ({})", ::strsignal(WTERMSIG(status))));
}

std::vector<Channel> HelperProcess::inheritedChannels(std::string_view count)
{
    std::vector<Channel> channels;
    for (int number = firstChannel; number - firstChannel < parseInteger(count).value_or(0); ++number) {
        if (::fcntl(number, F_SETFD, FD_CLOEXEC) != 0)
            break;
        channels.emplace_back(Descriptor(number));
    }
    if (channels.empty())
        throw Error(fmt::format("{} is only for the library and the Python package", option));
    return channels;
}

} // namespace tensorgraft
