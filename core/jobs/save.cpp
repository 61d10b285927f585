#include "core/jobs/save.h"

#include "core/engine/staging.h"
#include "core/formats/output_file.h"
#include "core/jobs/writing.h"

namespace tensorgraft::jobs {

Result run(const SaveRequest &request, const Context &context)
{
    Log log(Policy(request.allow), context);
    Conversion conversion = conversionOf(request.content, request.output);
    checkWriting(conversion, request.inputs, nullptr, log);
    write(conversion, request.inputs, log, log.context());
    return {log.diagnostics()};
}

void saveFile(const std::string &path, std::string_view bytes, bool force, const InputFiles &inputs)
{
    guardFile(path, force, inputs);
    const Staging staging(path, std::ssize(bytes));
    const std::string name = std::filesystem::path(path).filename();
    OutputFile file(staging.pathOf(name), path, {});
    file.write(0, bytes);
    file.sync();
    staging.publishFile(name, force);
}

} // namespace tensorgraft::jobs
