#include "app/cli/run_options.h"
#include "core/base/diagnostic_report.h"
#include "core/base/text.h"
#include "core/jobs/device.h"
#include "core/jobs/label.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

Status run(const Arguments &arguments, const Context &context)
{
    jobs::dedicateTo(context.device);
    const jobs::LabelResult result = jobs::run(jobs::labelRequestFrom(arguments, context),
                                               ProgressBar("labelling").following(context, "of the samples"));
    return show(result, arguments, [&] {
        if (!result.batch) {
            printLine(fmt::format("{} is not written: {}", result.output, countProblems(result.diagnostics)));
            return;
        }
        printLine(fmt::format("wrote {}: {}, {}", result.output, counted(result.samples, "sample"),
                              arguments.has("--teacher") ? "with the teacher's outputs as 'target'"
                                                         : "without a teacher, so unchanged"));
    });
}

} // namespace

Command labelCommand()
{
    return {"label", "Store inputs with a teacher's outputs as their targets",
            withTeacherParameters({
                {"-o,--output", "OUT", "Its extension picks the format", Parameter::Count::Required},
                {"--force", "", "Replace OUT if it exists"},
                allowParameter(),
            }),
            run};
}

} // namespace tensorgraft::cli
