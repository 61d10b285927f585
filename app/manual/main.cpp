#include "app/cli/plan_options.h"
#include "app/manual/manual.h"

#include <filesystem>
#include <fstream>

namespace tensorgraft::cli {

std::vector<Command> documentedCommands()
{
    std::vector<Command> commands = allCommands();
    for (Command &command : commands) {
        command.parameters.push_back(jsonParameter());
        command.parameters.push_back({"-h,--help", "", "Print this command's help"});
    }
    return commands;
}

std::vector<Parameter> windowOptions()
{
    return withPlanParameters(
        {{"-h,--help", "", "List the commands"}, {"--version", "", "Print the version"}});
}

} // namespace tensorgraft::cli

/// Writes the three files into the folder that is its argument.
int main(int argc, char **argv)
{
    using namespace tensorgraft::cli;
    const auto write = [&](const char *name, const std::string &text) {
        return (std::ofstream(std::filesystem::path(argv[1]) / name) << text << std::flush).good();
    };
    const bool written = argc == 2 && write("tensorgraft.1", manPage()) &&
                         write("tensorgraft.bash", bashCompletion()) &&
                         write("_tensorgraft", zshCompletion());
    return written ? 0 : 1;
}
