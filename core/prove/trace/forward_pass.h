#pragma once

#include "core/prove/trace/evaluator.h"
#include "core/prove/trace/outputs.h"
#include "core/run/program/program.h"

namespace tensorgraft::proving {

/// Looks at some of the active values of a pass.
struct Watcher {
    std::function<bool(ValueId)> wants;
    std::function<void(ValueId, const Shape &, std::span<const float>)> sees;
};

Output outputOf(std::string name, const Datum &datum, compute::Interpreter &interpreter);

/// Runs the graph once, and holds each value only while it is needed. An output for which `given` lacks a
/// weight has no elements.
Outputs runOnce(const Dataflow &flow, Change given, compute::Interpreter &interpreter, const Watcher &watcher,
                const Context &context);

/// The same from a stored trace.
Outputs replay(const Dataflow &flow, const RecordedRun &run, const Watcher &watcher, const Context &context);

} // namespace tensorgraft::proving
