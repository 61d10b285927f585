#include "app/manual/manual.h"
#include "core/base/installation.h"
#include "core/base/text.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

constexpr std::string_view page = R"(.TH TENSORGRAFT 1 "" "Tensorgraft {version}" "User Commands"
.ad l
.nh
.SH NAME
tensorgraft \- inspect, edit and convert neural-network checkpoints
.SH SYNOPSIS
\fBtensorgraft\fR [\fISOURCE\fR [\fITARGET\fR]] [\fIOPTIONS\fR]
.br
\fBtensorgraft\fR \fICOMMAND\fR ...
.SH DESCRIPTION
Tensorgraft moves trained weights into another library's layout, another resolution or another architecture,
and tells you about every tensor that does not fit.
The work is saved as a YAML recipe.
.PP
Without a command it opens its window.
Commands print results to standard output, and progress and warnings to standard error.
.SH OPTIONS
{options}.SH COMMANDS
{commands}.SH EXIT STATUS
.TP
.B 0
Done, or the answer is yes.
.TP
.B 1
The answer is no: problems in the plan, differences, doubts.
.TP
.B 2
Bad usage, unreadable input or a failed write.
.SH FILES
.TP
.I ~/.local/share/tensorgraft/torch\-VERSION
A torch wheel here is used in place of the LibTorch that the package carries, and brings CUDA.
\fBtensorgraft doctor\fR prints the command that installs it.
.SH SEE ALSO
The manual starts at \fIshare/doc/tensorgraft/README.md\fR, under the prefix of the installation.
)";

std::string escaped(std::string_view text)
{
    std::string roff = "\\&";
    for (const char c : text)
        roff += c == '\\' ? "\\e" : c == '-' ? "\\-" : c == '\n' ? " " : std::string(1, c);
    return roff;
}

std::string spelled(const Parameter &parameter, const std::string &names)
{
    return fmt::format("\\f{}{}\\fR{}{}", parameter.isPositional() ? 'I' : 'B', escaped(names),
                       parameter.valueName.empty() ? "" : " \\fI" + escaped(parameter.valueName) + "\\fR",
                       parameter.repeats() ? "..." : "");
}

std::string listed(const std::vector<Parameter> &parameters)
{
    std::string roff;
    for (const Parameter &parameter : parameters) {
        roff +=
            fmt::format(".TP\n{}\n{}\n", spelled(parameter, joinText(splitText(parameter.names, ','), ", ")),
                        escaped(parameter.help));
    }
    return roff;
}

std::string section(const Command &command)
{
    std::string usage;
    for (const Parameter &parameter : command.parameters) {
        const std::string word = spelled(parameter, splitText(parameter.names, ',').front());
        if (parameter.isRequired())
            usage += " " + word;
        else if (parameter.isPositional())
            usage += " [" + word + "]";
    }
    return fmt::format(".SS {0}\n\\fBtensorgraft {0}\\fR{1} [\\fIOPTIONS\\fR]\n.PP\n{2}.\n{3}", command.name,
                       usage, escaped(command.help), listed(command.parameters));
}

} // namespace

std::string manPage()
{
    std::string commands;
    for (const Command &command : documentedCommands())
        commands += section(command);
    return fmt::format(page, fmt::arg("version", programVersion()),
                       fmt::arg("options", listed(windowOptions())), fmt::arg("commands", commands));
}

} // namespace tensorgraft::cli
