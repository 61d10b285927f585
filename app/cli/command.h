#pragma once

#include "core/base/amount.h"
#include "core/base/context.h"
#include "core/base/value.h"

#include <map>
#include <optional>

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

/// What the user typed, by each parameter's last name.
struct Arguments {
    std::map<std::string, std::vector<std::string>, std::less<>> given;

    bool has(std::string_view name) const { return given.contains(name); }
    std::vector<std::string> all(std::string_view name) const;
    std::string text(std::string_view name, const std::string &fallback = {}) const;
    /// Throws Error, naming the option, unless it is a finite number in range.
    double amount(std::string_view name, double fallback, Zero zero = Zero::Allowed) const;
    /// Every command has `--json`.
    bool json() const { return has("--json"); }
};

struct Command {
    std::string name;
    std::string help;
    std::vector<Parameter> parameters;
    /// The context stops on Ctrl-C, and its warnings go to standard error. An Error ends in status 2.
    Status (*run)(const Arguments &arguments, const Context &context);
};

/// Listed in commands.cpp; each is defined in a file of its own.
std::vector<Command> allCommands();

} // namespace tensorgraft::cli
