#include "app/cli/command.h"

namespace tensorgraft::cli {

Command convertCommand();
Command diffCommand();
Command distillCommand();
Command doctorCommand();
Command inspectCommand();
Command labelCommand();
Command loraConvertCommand();
Command loraExtractCommand();
Command loraMergeCommand();
Command matchCommand();
Command mergeCommand();
Command opsCommand();
Command portCommand();
Command recipesCommand();
Command recordCommand();
Command verifyCommand();

std::vector<Command> allCommands()
{
    std::vector<Command> commands;
    commands.push_back(inspectCommand());
    commands.push_back(convertCommand());
    commands.push_back(matchCommand());
    commands.push_back(portCommand());
    commands.push_back(mergeCommand());
    commands.push_back(loraMergeCommand());
    commands.push_back(loraExtractCommand());
    commands.push_back(loraConvertCommand());
    commands.push_back(diffCommand());
    commands.push_back(verifyCommand());
    commands.push_back(labelCommand());
    commands.push_back(distillCommand());
    commands.push_back(recordCommand());
    commands.push_back(recipesCommand());
    commands.push_back(opsCommand());
    commands.push_back(doctorCommand());
    return commands;
}

std::vector<CommandGroup> allGroups()
{
    return {{"lora", "Merge, extract and convert adapters"}};
}

} // namespace tensorgraft::cli
