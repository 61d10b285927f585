#include "core/jobs/record.h"

#include "core/base/diagnostic_report.h"
#include "core/jobs/convert.h"
#include "core/jobs/inputs.h"
#include "core/jobs/writing.h"
#include "core/run/export/trace.h"
#include "core/run/samples.h"

namespace tensorgraft::jobs {

RecordRequest recordRequestFrom(const Options &options)
{
    options.checkNeeds("--input-key", "--input");
    options.checkNotBoth("--input", "--prompt");
    return {options.text("MODEL"), modelOptionsFrom(options), options.text("--input"),
            options.all("--input-key"), outputRequestFrom(options)};
}

Value RecordResult::json() const
{
    Value report =
        Value::Map{{"output", output}, {"written", ok()}, {"runs", runs}, {"ops", ops}, {"weights", weights}};
    addDiagnostics(report, diagnostics);
    return report;
}

RecordResult run(const RecordRequest &request, const Context &context)
{
    const std::string &path = request.output.path;
    if (!path.ends_with(".safetensors"))
        throw FileError(path, "a trace is a .safetensors file");
    Log log(Policy(), context);
    ModelOptions options = request.options;
    InputFiles inputs;
    if (!request.inputFile.empty()) {
        const Samples samples = readSamples(request.inputFile, request.inputKeys, log.context());
        options.inputs = samples.inputs;
        inputs.checkpoints.push_back(samples.file);
        log.add(findingsIn(*samples.file));
    }
    guardFile(path, request.output.force, inputs);

    RecordResult result{{}, path};
    log.attempt([&] {
        const RecordedModel recording = recordTrace(request.model, options, log.context());
        if (recording.source) {
            inputs.checkpoints.push_back(recording.source);
            log.add(findingsIn(*recording.source));
        }
        result.runs = std::ssize(recording.program->runs);
        result.ops = std::ssize(recording.program->graph.nodes);
        result.weights = std::ssize(recording.program->weights.items());
        Conversion conversion = conversionOf(recording.content, request.output);
        checkWriting(conversion, inputs, nullptr, log);
        write(conversion, inputs, log, log.context());
    });
    result.diagnostics = log.diagnostics();
    return result;
}

} // namespace tensorgraft::jobs
