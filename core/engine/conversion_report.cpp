#include "core/engine/conversion_report.h"

#include "core/base/diagnostic_report.h"
#include "core/formats/format.h"

namespace tensorgraft {
namespace {

std::string_view originName(PlannedTensor::Origin origin)
{
    constexpr std::string_view names[] = {"rule", "copied", "kept", "initialised", "tied"};
    return names[static_cast<int>(origin)];
}

} // namespace

Value reportOf(const Plan &plan, const Conversion &conversion, const std::vector<std::string> &files)
{
    Value::List tensors;
    for (const PlannedTensor &planned : plan.tensors) {
        tensors.emplace_back(
            Value::Map{{"key", planned.key},
                       {"dtype", planned.tensor ? Value(dtypeName(planned.tensor->dtype())) : Value()},
                       {"shape", planned.tensor ? Value::listOf(planned.tensor->shape()) : Value()},
                       {"origin", originName(planned.origin)},
                       {"from", Value::listOf(planned.sources)},
                       {"expression", planned.expression}});
    }
    Value report = Value::Map{{"output", conversion.request.path},
                              {"format", conversion.format->name},
                              {"written", !files.empty()},
                              {"files", Value::listOf(files)},
                              {"bytes", conversion.tensorBytes},
                              {"root", plan.source.root()},
                              {"other_roots", Value::listOf(plan.source.otherRoots())},
                              {"target_root", plan.target ? Value(plan.target->root()) : Value()},
                              {"missing", Value::listOf(plan.missing)},
                              {"unused", Value::listOf(plan.unused)},
                              {"dropped", Value::listOf(plan.dropped)},
                              {"left_out", Value::listOf(plan.leftOut)}};
    addDiagnostics(report, conversion.diagnostics);
    report.set("tensors", std::move(tensors));
    return report;
}

} // namespace tensorgraft
