#include "core/run/export/child_process.h"

#include "core/base/text.h"
#include "core/io/descriptor.h"

#include <cerrno>
#include <chrono>
#include <csignal>
#include <fcntl.h>
#include <filesystem>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thread>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

constexpr int cannotStart = 126;

bool isProgram(const fs::path &path)
{
    std::error_code absent;
    return fs::is_regular_file(path, absent) && ::access(path.c_str(), X_OK) == 0;
}

/// Other threads' locks are frozen here: system calls only.
[[noreturn]] void become(char *const *words, pid_t parent, int input, int output)
{
    ::setpgid(0, 0);
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigset_t none;
    sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    if (::getppid() == parent && ::dup2(input, STDIN_FILENO) >= 0 && ::dup2(output, STDOUT_FILENO) >= 0 &&
        ::dup2(output, STDERR_FILENO) >= 0) {
        ::close_range(STDERR_FILENO + 1, ~0U, 0);
        ::execv(words[0], words);
    }
    ::_exit(cannotStart);
}

/// Without collecting it, so that its number stays that of its group.
bool hasEnded(pid_t child)
{
    siginfo_t info{};
    if (::waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
        return errno != EINTR;
    return info.si_pid != 0;
}

} // namespace

std::string findProgram(const std::string &name)
{
    if (name.find('/') != std::string::npos)
        return isProgram(name) ? fs::absolute(name).string() : "";
    const char *folders = std::getenv("PATH");
    for (const std::string &folder : splitText(folders ? folders : "/usr/bin:/bin", ':')) {
        if (const fs::path path = fs::path(folder) / name; isProgram(path))
            return fs::absolute(path);
    }
    return {};
}

int runChild(const std::vector<std::string> &words, const std::string &log, const Context &context)
{
    const Descriptor input(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    const Descriptor output(::open(log.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!output.isOpen())
        throwSystemError(log, "create it");
    std::vector<std::string> own = words;
    std::vector<char *> pointers(own.size() + 1);
    for (std::size_t i = 0; i < own.size(); ++i)
        pointers[i] = own[i].data();

    const pid_t parent = ::getpid();
    const pid_t child = ::fork();
    if (child == 0)
        become(pointers.data(), parent, input.get(), output.get());
    if (child < 0)
        throwSystemError(words[0], "start it");
    ::setpgid(child, child);

    while (!hasEnded(child) && !context.stop.stop_requested())
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    ::kill(-child, SIGKILL);
    int status = 0;
    while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    context.throwIfStopped();
    if (WIFEXITED(status) && WEXITSTATUS(status) == cannotStart && fs::is_empty(log))
        throw FileError(words[0], "cannot start it");
    return status;
}

} // namespace tensorgraft
