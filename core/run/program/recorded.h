#pragma once

#include "core/run/program/program.h"
#include "core/run/samples.h"

namespace tensorgraft {

/// What went into a stored trace's model, and what came out.
struct Recording {
    Samples inputs;
    KeyedTensors outputs;
};

/// All its runs, joined, if a first axis counts the samples everywhere; otherwise the first.
Recording recordingOf(const Program &trace);

KeyedTensors recordedAt(const std::vector<compute::Graph::Port> &ports, const RecordedRun &run);

} // namespace tensorgraft
