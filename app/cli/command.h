#pragma once

#include "app/cli/terminal.h"
#include "core/base/context.h"
#include "core/jobs/options.h"

namespace tensorgraft::cli {

enum class Status {
    /// Done, or the answer is yes.
    Yes = 0,
    /// Differences, problems in the plan, doubts.
    No = 1,
    /// Bad usage, unreadable input or a failed write.
    Failed = 2,
};

/// An option or a positional argument. Commands describe theirs, so that only one file compiles CLI11.
struct Parameter {
    enum class Count { Optional, Required, Any, AtLeastOne };

    /// "--recipe", "-o,--output", or for a positional one "SOURCE".
    std::string names;
    /// What help calls an option's value; empty for a flag.
    std::string valueName;
    std::string help;
    Count count = Count::Optional;

    bool isPositional() const { return !names.starts_with('-'); }
    bool isRequired() const { return count == Count::Required || count == Count::AtLeastOne; }
    bool repeats() const { return count == Count::Any || count == Count::AtLeastOne; }
};

/// Every command takes it, without listing it.
inline Parameter jsonParameter()
{
    return {"--json", "", "Print the result as JSON"};
}

inline Parameter allowParameter()
{
    return {"--allow", "KIND", "Go on despite problems of this kind, which then only warn",
            Parameter::Count::Any};
}

inline Parameter variantParameter()
{
    return {"--variant", "NAME", "Of a folder's weights, read those named like model.NAME.safetensors"};
}

inline Parameter quantizeParameter()
{
    return {"--quantize", "TYPE", "For GGUF: q8_0, q4_0, q4_k_m, q5_k_m or q6_k; for a folder: fp8"};
}

inline Parameter partParameter()
{
    return {"--part", "I/N",
            "Write only task I's share of a folder's shards; the last of the N publishes it"};
}

/// What the user typed, by each parameter's last name.
using Arguments = jobs::Options;

/// Prints a job's diagnostics, and then its JSON or else what `printText` does.
template <typename Result>
Status show(const Result &result, const Arguments &arguments, const std::function<void()> &printText)
{
    printDiagnostics(result.diagnostics, result.recipePath);
    if (!arguments.has("--json"))
        printText();
    else if constexpr (requires { result.jsonRows(); })
        printJson(result.jsonWithoutRows(), result.jsonRows());
    else
        printJson(result.json());
    return result.ok() ? Status::Yes : Status::No;
}

struct Command {
    /// One word, or that of its group, a space and its own.
    std::string name;
    std::string help;
    std::vector<Parameter> parameters;
    /// The context stops on Ctrl-C, and has the device of `--device`. An Error ends in status 2.
    Status (*run)(const Arguments &arguments, const Context &context);

    std::string firstWord() const { return name.substr(0, name.find(' ')); }
    std::string lastWord() const { return name.substr(name.find(' ') + 1); }
    bool isInGroup() const { return firstWord() != name; }
};

struct CommandGroup {
    std::string name;
    std::string help;
};

/// Listed in commands.cpp; each is defined in a file of its own.
std::vector<Command> allCommands();
std::vector<CommandGroup> allGroups();

} // namespace tensorgraft::cli
