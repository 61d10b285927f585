#include "app/cli/interruption.h"
#include "app/cli/parse.h"
#include "app/cli/terminal.h"
#include "core/base/installation.h"
#include "core/base/text.h"
#include "core/base/window.h"
#include "core/io/file.h"
#include "core/io/helper_process.h"
#include "core/jobs/helper.h"
#include "core/storage/hub_scope.h"
#include "core/storage/retries.h"

#include <fmt/core.h>

#include <cstdio>
#include <filesystem>

namespace tensorgraft::cli {
namespace {

/// Whether the arguments are files and options for the window. A mistyped command is an error.
bool meansWindow(const std::vector<Command> &commands, const std::vector<std::string> &words)
{
    std::vector<std::string> names;
    names.reserve(commands.size());
    for (const Command &command : commands)
        names.push_back(command.firstWord());
    if (words.empty())
        return true;
    const std::string &first = words[0];
    if (std::ranges::count(names, first) > 0 || first == "-h" || first == "--help" || first == "--version" ||
        first == "--json")
        return false;
    if (!first.starts_with('-') && first.find_first_of("./") == std::string::npos && !FileStamp::of(first))
        throw Error(fmt::format("'{}' is neither a command nor a file; the nearest command is '{}'", first,
                                nearestName(first, names)));
    return true;
}

[[noreturn]] void openWindow(char **argv)
{
    std::string program = findWindow();
    if (program.empty())
        throw Error(
            fmt::format("the window is not installed. It comes with Tensorgraft's .deb and its tarball, "
                        "which {} describes; `tensorgraft --help` lists the commands",
                        std::filesystem::path(resourcePath("../doc/tensorgraft/docs/installing.md"))
                            .lexically_normal()
                            .string()));
    argv[0] = program.data();
    ::execv(program.c_str(), argv);
    throwSystemError(program, "start the window");
}

Status run(int argc, char **argv)
{
    if (argc == 4 && argv[1] == HelperProcess::option) {
        jobs::serveGuest(argv[2], HelperProcess::inheritedChannels(argv[3]), stopOnSignals());
        return Status::Yes;
    }
    const std::vector<Command> commands = allCommands();
    if (argc > 1 && argv[1] == std::string_view("help") && !FileStamp::of("help")) {
        // `help convert` becomes `convert --help`.
        static char option[] = "--help";
        argv[1] = option;
        std::rotate(argv + 1, argv + 2, argv + argc);
    } else if (meansWindow(commands, {argv + 1, argv + argc})) {
        openWindow(argv);
    }
    const Invocation invocation = parseCommandLine(commands, argc, argv);
    if (!invocation.command)
        return Status::Yes;
    const Context context{.stop = stopOnSignals(), .device = invocation.arguments.text("--device", "auto")};
    const HubScope scope(context.stop);
    http::setWaitListener([](const std::string &message) { printMessage("note", message); });
    const Status status = invocation.command->run(invocation.arguments, context);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
        throwSystemError("standard output", "write it");
    return status;
}

} // namespace
} // namespace tensorgraft::cli

int main(int argc, char **argv)
{
    using namespace tensorgraft;
    std::string message;
    try {
        return static_cast<int>(cli::run(argc, argv));
    } catch (const Cancelled &) {
        cli::printMessage("tensorgraft", "cancelled");
        cli::exitBySignal();
    } catch (const std::bad_alloc &) {
        message = "out of memory";
    } catch (const std::exception &error) {
        message = error.what();
    }
    cli::printMessage("error", message);
    if (std::count(argv + 1, argv + argc, std::string_view("--json")) > 0)
        cli::printJson(Value::Map{{"error", message}});
    return static_cast<int>(cli::Status::Failed);
}
