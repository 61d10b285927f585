#include "core/run/saving.h"

#include "core/run/keyed_tensors.h"

namespace tensorgraft {
namespace {

Conversion conversionOf(const CheckpointPtr &content, const OutputRequest &output,
                        const std::vector<CheckpointPtr> &files)
{
    Plan plan = makePlan({.sources = {{content}}, .sourceRoot = std::string(wholeFile)});
    plan.inputs.insert(plan.inputs.end(), files.begin(), files.end());
    return prepareConversion(plan, output);
}

} // namespace

void checkOutput(const OutputRequest &output, const std::vector<CheckpointPtr> &files)
{
    conversionOf(std::make_shared<Checkpoint>(contentsOf({})), output, files);
}

Diagnostics save(const CheckpointPtr &content, const OutputRequest &output,
                 const std::vector<CheckpointPtr> &files, const Context &context)
{
    Conversion conversion = conversionOf(content, output, files);
    if (hasProblems(conversion.diagnostics))
        throw FileError(output.path, conversion.diagnostics.front().message);
    // Only the content's own files must still be as they were: a long run is not lost to a change in the
    // rest.
    conversion.inputs = {content};
    std::ranges::copy(runConversion(conversion, context).diagnostics,
                      std::back_inserter(conversion.diagnostics));
    return conversion.diagnostics;
}

} // namespace tensorgraft
