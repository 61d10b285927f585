#pragma once

#include "app/cli/command.h"

// The man page and the shells' completions, written at build time from the commands' own definitions.
namespace tensorgraft::cli {

std::string manPage();
std::string bashCompletion();
std::string zshCompletion();

/// Every command, with the options that all of them take.
std::vector<Command> documentedCommands();
/// What `tensorgraft` takes without a command.
std::vector<Parameter> windowOptions();

} // namespace tensorgraft::cli
