// The input is a trace without its graph, a marker, and the graph, whose length can so change.
#include "core/formats/safetensors/header.h"
#include "core/prove/trace/models.h"
#include "core/run/export/trace.h"
#include "core/run/program/recorded.h"
#include "core/tensor/stored.h"
#include "tests/fuzz/read_in_memory.h"

using namespace tensorgraft;
using namespace tensorgraft::fuzzing;

namespace {

constexpr std::string_view marker = "\n=GRAPH=";

ProgramPtr traceFrom(std::string_view file, std::string_view graph)
{
    const Checkpoint stored(safetensors::read(bytesInMemory("input", std::string(file))));
    KeyedTensors tensors = tensorsIn(stored);
    tensors.push_back({"graph", tensorInMemory(DType::UInt8, {std::ssize(graph)}, graph.data())});
    Contents contents = contentsOf(tensors);
    contents.metadata = stored.contents().metadata;
    return traceIn(std::make_shared<Checkpoint>(std::move(contents)), "input", {});
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size)
{
    const std::string_view whole(reinterpret_cast<const char *>(data), size);
    const std::size_t at = whole.find(marker);
    ProgramPtr trace;
    if (at == std::string_view::npos ||
        !succeeds([&] { trace = traceFrom(whole.substr(0, at), whole.substr(at + marker.size())); }))
        return 0;
    // What `verify` and `port` make of it before anything runs.
    succeeds([&] {
        for (const KeyedTensor &output : recordingOf(*trace).outputs)
            output.tensor->readAll();
    });
    succeeds([&] {
        const PlainPair views(trace->weights, trace->weights, PlainPair::Purpose::Linking);
        const proving::Side teacher(*trace, views.source, true);
    });
    return 0;
}
