#include "app/cli/command.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/jobs/catalog.h"

#include <fmt/core.h>

#include <array>

namespace tensorgraft::cli {
namespace {

struct GroupText {
    std::string_view title;
    std::string_view summary;
};

/// In the order of Op::Group.
constexpr std::array<GroupText, 4> groups = {{
    {"Move elements", "These are bit-exact for every dtype, and never load LibTorch."},
    {"Make values",
     "Under an `init` rule, the input is the target's tensor, and only its shape and dtype count."},
    {"Adapt", "These fit weights to a changed model. Those that compute do so as the arithmetic ops do."},
    {"Arithmetic",
     "Apart from `cast` and `dequantize_mxfp4`, these take floating tensors and compute in float32, or for "
     "float64 in float64. The result has the input's dtype, but a chain of them, and a cast after it, rounds "
     "only once. It is a problem when finite values give an infinity, when values without a NaN give one, "
     "and "
     "when a whole tensor underflows to zero. `add`, `cast`, `combine`, `negate`, `scale` and the two that "
     "dequantise do not load LibTorch."},
}};

constexpr std::string_view introduction =
    "# Ops\n\n"
    "A [rule's](recipes.md#rules) `ops` run in order. The first argument of an op may be given without its "
    "name, as in `scale: 0.5`. A *join* takes all the tensors that the rule holds and gives one, and a "
    "*split* makes several of one; any other op runs on each tensor by itself. `--reverse` undoes only the "
    "ops that *run backwards*. `tensorgraft ops NAME` prints one entry, and `tensorgraft ops --markdown` "
    "prints this page.\n";

const GroupText &groupOf(const Op &op)
{
    return groups[static_cast<std::size_t>(op.group)];
}

std::string_view summaryOf(const Op &op)
{
    const std::size_t end = op.description.find(". ");
    return op.description.substr(0, end == std::string_view::npos ? end : end + 1);
}

std::string exampleOf(const Op &op)
{
    const auto listed = [](const std::vector<Shape> &shapes) {
        std::vector<std::string> texts(shapes.size());
        std::ranges::transform(shapes, texts.begin(), formatShape);
        return joinText(texts, ", ");
    };
    return fmt::format("- {}  # {} -> {}", op.example.step, listed(op.example.inputs),
                       listed(op.example.outputs));
}

/// "integer; default 0"
std::string termsOf(const OpArgument &argument)
{
    const std::string values = argument.choices.empty() ? std::string(jobs::nameOf(argument.type))
                                                        : joinText(argument.choices, ", ");
    if (argument.fallback.isNull())
        return argument.required ? values + "; required" : values;
    return fmt::format("{}; default {}", values,
                       argument.fallback.isText() ? argument.fallback.asText() : toJson(argument.fallback));
}

std::string_view arityOf(const Op &op)
{
    return op.arity == Op::Arity::Join ? " A join." : op.arity == Op::Arity::Split ? " A split." : "";
}

std::string markdownOf(const Op &op)
{
    std::string text = fmt::format("### {}\n\n{}{}{}\n\n```yaml\n{}\n```", op.name, op.description,
                                   arityOf(op), op.invert ? " Runs backwards." : "", exampleOf(op));
    if (!op.arguments.empty())
        text += '\n';
    for (const OpArgument &argument : op.arguments)
        text += fmt::format("\n- `{}` ({}): {}", argument.name, termsOf(argument), argument.description);
    return text;
}

std::string referencePage()
{
    std::string index = "\n| Kind | Ops |\n|---|---|\n";
    std::string entries;
    for (const GroupText &group : groups) {
        std::vector<std::string> links;
        entries += fmt::format("\n\n## {}\n\n{}", group.title, group.summary);
        for (const Op &op : allOps()) {
            if (&groupOf(op) != &group)
                continue;
            links.push_back(fmt::format("[{0}](#{0})", op.name));
            entries += "\n\n" + markdownOf(op);
        }
        index += fmt::format("| {} | {} |\n", group.title, joinText(links, ", "));
    }
    return fmt::format("{}{}{}", introduction, index, entries.substr(1));
}

void printEntry(const Op &op)
{
    printLine(fmt::format("{}: {}{} {}", op.name, op.description, arityOf(op),
                          op.invert ? "Runs backwards." : "Does not run backwards."));
    for (const OpArgument &argument : op.arguments) {
        printLine("");
        printLine(fmt::format("  {} ({})", argument.name, termsOf(argument)));
        printLine(fmt::format("      {}", argument.description));
    }
    printLine("");
    printLine(exampleOf(op));
}

Status run(const Arguments &arguments, const Context & /*context*/)
{
    if (arguments.has("--json") && arguments.has("--markdown"))
        throw Error("--json and --markdown exclude each other");
    const jobs::OpsResult result = jobs::run(jobs::OpsRequest{arguments.text("NAME")});
    const Op *chosen = arguments.has("NAME") ? result.ops.front() : nullptr;
    return show(result, arguments, [&] {
        if (arguments.has("--markdown")) {
            for (const std::string &line : splitText(chosen ? markdownOf(*chosen) : referencePage(), '\n'))
                printLine(line);
        } else if (chosen) {
            printEntry(*chosen);
        } else {
            printTable(result.ops.size(), [&](std::size_t at) -> Row {
                const Op &op = *result.ops[at];
                return {std::string(op.name), std::string(jobs::nameOf(op.group)),
                        std::string(summaryOf(op))};
            });
        }
    });
}

} // namespace

Command opsCommand()
{
    return {"ops",
            "List the ops that recipes can use, or describe one",
            {{"NAME", "", "An op"}, {"--markdown", "", "Print the reference as Markdown"}},
            run};
}

} // namespace tensorgraft::cli
