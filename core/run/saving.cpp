#include "core/run/saving.h"

namespace tensorgraft {
namespace {

Conversion conversionOf(const CheckpointPtr &content, const OutputRequest &output,
                        const std::vector<CheckpointPtr> &files)
{
    Plan plan = makePlan({.sources = {{content}}, .sourceRoot = std::string(wholeFile)});
    plan.inputs.insert(plan.inputs.end(), files.begin(), files.end());
    Conversion conversion = prepareConversion(plan, output);
    if (hasProblems(conversion.diagnostics))
        throw FileError(output.path, conversion.diagnostics.front().message);
    return conversion;
}

} // namespace

void checkOutput(const KeyedTensors &like, const OutputRequest &output,
                 const std::vector<CheckpointPtr> &files)
{
    conversionOf(std::make_shared<Checkpoint>(contentsOf(like)), output, files);
}

Diagnostics save(const CheckpointPtr &content, const OutputRequest &output,
                 const std::vector<CheckpointPtr> &files, const Context &context)
{
    Conversion conversion = conversionOf(content, output, files);
    // Only the content's own files must still be as they were: a long run is not lost to a change in the
    // rest.
    conversion.inputs = {content};
    std::ranges::copy(runConversion(conversion, context).diagnostics,
                      std::back_inserter(conversion.diagnostics));
    return conversion.diagnostics;
}

} // namespace tensorgraft
