#include "app/cli/parse.h"

#include "core/base/installation.h"

#include <CLI/CLI.hpp>

namespace tensorgraft::cli {
namespace {

CLI::Option *declare(CLI::App &app, const Parameter &parameter)
{
    if (!parameter.isPositional() && parameter.valueName.empty())
        return app.add_flag(parameter.names)->description(parameter.help);
    CLI::Option *option =
        app.add_option(parameter.names)->description(parameter.help)->type_name(parameter.valueName);
    option->required(parameter.isRequired());
    if (parameter.repeats())
        parameter.isPositional() ? option->expected(1, -1)->allow_extra_args() : option->take_all();
    return option;
}

/// The program, or the command's group in it, which its first command adds.
CLI::App &parentOf(const Command &command, CLI::App &program)
{
    if (!command.isInGroup())
        return program;
    const std::vector<CLI::App *> added =
        program.get_subcommands([&](CLI::App *one) { return one->get_name() == command.firstWord(); });
    if (!added.empty())
        return *added[0];
    const std::vector<CommandGroup> groups = allGroups();
    const CommandGroup &group = *std::ranges::find(groups, command.firstWord(), &CommandGroup::name);
    return *program.add_subcommand(group.name, group.help)->require_subcommand(1);
}

/// The words of the command, as far as they were typed, each with a space after it.
std::string chosenIn(const CLI::App &app)
{
    const std::vector<CLI::App *> chosen = app.get_subcommands();
    return chosen.empty() ? "" : chosen[0]->get_name() + ' ' + chosenIn(*chosen[0]);
}

} // namespace

Invocation parseCommandLine(const std::vector<Command> &commands, int argc, char **argv)
{
    CLI::App app("Inspects, edits and converts neural-network checkpoints.\n"
                 "Without a command it opens the window: tensorgraft [SOURCE [TARGET]] [--recipe R]",
                 "tensorgraft");
    app.footer("Exit status: 0 done or yes; 1 no (problems, differences, doubts); 2 bad usage, unreadable "
               "input or a failed write.");
    app.set_version_flag("--version", "tensorgraft " + std::string(programVersion()));
    app.require_subcommand(1);
    std::vector<std::tuple<const Command *, std::string, const CLI::Option *>> options;
    for (const Command &command : commands) {
        CLI::App &subcommand = *parentOf(command, app).add_subcommand(command.lastWord(), command.help);
        std::vector<Parameter> parameters = command.parameters;
        parameters.push_back(jsonParameter());
        for (const Parameter &parameter : parameters)
            options.emplace_back(&command, parameter.names.substr(parameter.names.rfind(',') + 1),
                                 declare(subcommand, parameter));
    }

    try {
        app.parse(argc, argv);
    } catch (const CLI::Success &request) {
        app.exit(request);
        return {};
    } catch (const CLI::ParseError &error) {
        throw Error(std::string(error.what()) + "; see `tensorgraft " + chosenIn(app) + "--help`");
    }
    Invocation invocation;
    const std::string chosen = chosenIn(app);
    for (const auto &[command, name, option] : options) {
        if (chosen != command->name + ' ')
            continue;
        invocation.command = command;
        const bool switchedOff =
            option->get_expected_max() == 0 && option->count() > 0 && !option->as<bool>();
        if (option->count() > 0 && !switchedOff)
            invocation.arguments.given[name] = option->results();
    }
    return invocation;
}

} // namespace tensorgraft::cli
