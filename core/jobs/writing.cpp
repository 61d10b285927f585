#include "core/jobs/writing.h"

#include <utility>

namespace tensorgraft::jobs {

bool checkWriting(Conversion &conversion, const InputFiles &inputs, const Checkpoint *original, Log &log)
{
    const bool replaces = guardConversion(conversion, inputs);
    log.add(std::exchange(conversion.diagnostics, {}));
    log.add(checkOtherWeights(conversion, original));
    return replaces;
}

std::vector<std::string> write(const Conversion &conversion, const InputFiles &inputs, const Log &log,
                               const Context &context)
{
    std::vector<std::string> files;
    log.attempt([&] {
        files = runConversion(conversion, context, [&] {
            log.stopAtProblem();
            // Writing takes long enough for the output's place to change.
            guardConversion(conversion, inputs);
        });
    });
    return files;
}

Conversion conversionOf(const CheckpointPtr &content, const OutputRequest &output)
{
    return prepareConversion(makePlan({.sources = {{content}}, .sourceRoot = std::string(wholeFile)}),
                             output);
}

} // namespace tensorgraft::jobs
