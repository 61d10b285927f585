#include "app/cli/model_options.h"
#include "core/base/diagnostic_report.h"
#include "core/base/text.h"
#include "core/jobs/record.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

Status run(const Arguments &arguments, const Context &context)
{
    const jobs::RecordResult result = jobs::run(jobs::recordRequestFrom(arguments), context);
    return show(result, arguments, [&] {
        printLine(
            result.ok()
                ? fmt::format("wrote {}: {} of {}, and {}", result.output, counted(result.runs, "run"),
                              counted(result.ops, "op"), counted(result.weights, "weight"))
                : fmt::format("{} is not written: {}", result.output, countProblems(result.diagnostics)));
    });
}

} // namespace

Command recordCommand()
{
    using enum Parameter::Count;
    return {"record", "Store the runs of a model that cannot be exported, or of JAX or Keras, as a teacher",
            withModelParameters({
                {"MODEL", "",
                 "FILE.py:NAME, a model's folder, timm:NAME or torchvision:NAME. Its code is run.", Required},
                {"-o,--output", "OUT", "The trace, a .safetensors file", Required},
                {"--force", "", "Replace OUT if it exists"},
                {"--input", "FILE", "The inputs of the first run (default: the model's example)"},
                {"--input-key", "[ARG=]KEY",
                 "Take only this tensor of the file, for this argument of the model", Any},
                {"--seed", "N", "For all that is random (default 0)"},
            }),
            run};
}

} // namespace tensorgraft::cli
