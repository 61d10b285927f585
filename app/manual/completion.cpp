#include "app/manual/manual.h"
#include "core/base/text.h"
#include "core/ops/op.h"
#include "core/recipe/recipe.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

struct Offer {
    /// Separated by spaces.
    std::string words;
    bool files = false;
};

Offer offerFor(const std::string &command, const Parameter &parameter)
{
    const std::string &name = parameter.names;
    if (name == "--recipe" || (command == "recipes" && parameter.isPositional()))
        return {joinText(builtInRecipeNames(), " "), name == "--recipe"};
    if (command == "ops" && parameter.isPositional()) {
        std::vector<std::string> names;
        for (const Op &op : allOps())
            names.emplace_back(op.name);
        return {joinText(names, " ")};
    }
    if (name == "--dtype") {
        std::vector<std::string> names = dtypeNames();
        std::erase_if(names, [](const std::string &dtype) { return !isFloating(parseDType(dtype)); });
        return {joinText(names, " ")};
    }
    if (name == "--device")
        return {"auto cpu cuda"};
    if (parameter.valueName == "DIALECT")
        return {"peft kohya diffusers"};
    if (name == "--values")
        return {"auto always never"};
    if (name == "--loss")
        return {"mse kl"};
    const std::vector<std::string> notFiles = {"N",     "X",     "P",       "K=V",       "NAME",
                                               "SHARE", "S,...", "PATTERN", "[ARG=]KEY", "[ARG=]SHAPE"};
    return {.files = std::ranges::count(notFiles, parameter.valueName) == 0};
}

std::string namesOf(const Parameter &option, std::string_view separator)
{
    return joinText(splitText(option.names, ','), separator);
}

/// For a shell's `case`.
std::string patternFor(const std::string &command)
{
    return command.find(' ') == std::string::npos ? command : '\'' + command + '\'';
}

std::vector<Command> commandsIn(const CommandGroup &group)
{
    std::vector<Command> commands = documentedCommands();
    std::erase_if(commands, [&](const Command &command) { return command.firstWord() != group.name; });
    return commands;
}

std::string groupNames()
{
    std::vector<std::string> names;
    std::ranges::transform(allGroups(), std::back_inserter(names), &CommandGroup::name);
    return joinText(names, " ");
}

constexpr std::string_view bashScript = R"script(# bash completion for tensorgraft
_tensorgraft() {{
    local word=$2 previous=$3 command='' options='' words='' files=yes
    ((COMP_CWORD > 1)) && command=${{COMP_WORDS[1]}}
    ((COMP_CWORD > 2)) && [[ ' {groups} ' == *" $command "* ]] && command+=" ${{COMP_WORDS[2]}}"
    # Bash cuts --option=value at the sign.
    if [[ $word == = ]]; then
        word=
    elif [[ $previous == = ]]; then
        previous=${{COMP_WORDS[COMP_CWORD - 2]}}
    fi
    case $command in
{cases}    esac
    ((COMP_CWORD == 1)) && words='{commands}'
    [[ $word == -* ]] && words=$options files=
    COMPREPLY=()
    local candidate
    for candidate in $words; do
        [[ $candidate == "$word"* ]] && COMPREPLY+=("$candidate")
    done
    if [[ $files ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t -O "${{#COMPREPLY[@]}}" COMPREPLY < <(compgen -f -- "$word")
        # Readline knows best how to complete a name that is quoted.
        compopt -o default 2>/dev/null
    fi
    return 0
}}
complete -F _tensorgraft tensorgraft
)script";

std::string bashCase(const std::string &command, const std::vector<Parameter> &parameters)
{
    std::vector<std::string> options;
    std::string values;
    Offer positional{.files = command == "*"};
    for (const Parameter &parameter : parameters) {
        const Offer offer = offerFor(command, parameter);
        if (parameter.isPositional()) {
            positional = offer;
            continue;
        }
        options.push_back(namesOf(parameter, " "));
        if (!parameter.valueName.empty())
            values += fmt::format("        {}) words='{}' files='{}' ;;\n", namesOf(parameter, " | "),
                                  offer.words, offer.files ? "yes" : "");
    }
    return fmt::format("    {})\n        options='{}'\n        case $previous in\n{}"
                       "        *) words='{}' files='{}' ;;\n        esac\n        ;;\n",
                       patternFor(command), joinText(options, " "), values, positional.words,
                       positional.files ? "yes" : "");
}

constexpr std::string_view zshScript = R"script(#compdef tensorgraft
local -a commands=(
{commands})
local command=
((CURRENT > 2)) && command=$words[2]
if [[ -n $command && -n ${{commands[(r)${{(b)command}}:*]}} ]]; then
    shift words
    ((CURRENT--))
    if ((CURRENT > 2)) && [[ ' {groups} ' == *" $command "* ]]; then
        command+=" $words[2]"
        shift words
        ((CURRENT--))
    fi
fi
((CURRENT == 2)) && [[ -z $command && $PREFIX != -* ]] && _describe command commands
case $command in
{cases}esac
)script";

/// For the inside of single quotes, and of the brackets and colons of a specification.
std::string zshEscaped(std::string_view text)
{
    std::string escaped;
    for (const char c : text) {
        if (std::string_view("[]:\\").find(c) != std::string_view::npos)
            escaped += '\\';
        escaped += c == '\'' ? "'\\''" : std::string(1, c);
    }
    return escaped;
}

std::string zshAction(const Offer &offer)
{
    if (offer.words.empty())
        return offer.files ? "_files" : " ";
    return offer.files ? "{_files; compadd " + offer.words + "}" : "(" + offer.words + ")";
}

std::string zshCase(const std::string &command, const std::vector<Parameter> &parameters)
{
    std::vector<std::string> words = {"_arguments"};
    for (const Parameter &parameter : parameters) {
        const std::string action = zshAction(offerFor(command, parameter));
        const char *again = parameter.repeats() ? "*" : "";
        if (parameter.isPositional()) {
            words.push_back(fmt::format("'{}:{}:{}'", again, parameter.names, action));
            continue;
        }
        const bool takesValue = !parameter.valueName.empty();
        for (const std::string &name : splitText(parameter.names, ',')) {
            words.push_back(
                fmt::format("'{}{}{}[{}]{}'", again, name, takesValue && name.starts_with("--") ? "=" : "",
                            zshEscaped(parameter.help),
                            takesValue ? ":" + zshEscaped(parameter.valueName) + ":" + action : ""));
        }
    }
    if (command == "*")
        words.emplace_back("'*:checkpoint:_files'");
    return fmt::format("{})\n    {}\n    ;;\n", patternFor(command), joinText(words, " \\\n        "));
}

} // namespace

std::string bashCompletion()
{
    std::vector<std::string> names;
    std::string cases;
    for (const Command &command : documentedCommands()) {
        if (!command.isInGroup())
            names.push_back(command.name);
        cases += bashCase(command.name, command.parameters);
    }
    for (const CommandGroup &group : allGroups()) {
        names.push_back(group.name);
        std::vector<std::string> words;
        std::ranges::transform(commandsIn(group), std::back_inserter(words), &Command::lastWord);
        cases += fmt::format("    {})\n        options='-h --help' words='{}' files=''\n        ;;\n",
                             group.name, joinText(words, " "));
    }
    return fmt::format(bashScript, fmt::arg("groups", groupNames()),
                       fmt::arg("commands", joinText(names, " ")),
                       fmt::arg("cases", cases + bashCase("*", windowOptions())));
}

std::string zshCompletion()
{
    const auto described = [](const std::string &name, const std::string &help) {
        return fmt::format("    '{}:{}'\n", name, zshEscaped(help));
    };
    std::string commands;
    std::string cases;
    for (const Command &command : documentedCommands()) {
        if (!command.isInGroup())
            commands += described(command.name, command.help);
        cases += zshCase(command.name, command.parameters);
    }
    for (const CommandGroup &group : allGroups()) {
        commands += described(group.name, group.help);
        std::string members;
        for (const Command &command : commandsIn(group))
            members += "    " + described(command.lastWord(), command.help);
        cases += fmt::format("{})\n    commands=(\n{}    )\n    _describe command commands\n    ;;\n",
                             group.name, members);
    }
    return fmt::format(zshScript, fmt::arg("groups", groupNames()), fmt::arg("commands", commands),
                       fmt::arg("cases", cases + zshCase("*", windowOptions())));
}

} // namespace tensorgraft::cli
