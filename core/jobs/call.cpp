#include "core/jobs/call.h"

#include "core/base/guest.h"
#include "core/compute/remote.h"
#include "core/jobs/catalog.h"
#include "core/jobs/convert.h"
#include "core/jobs/diff.h"
#include "core/jobs/distill.h"
#include "core/jobs/doctor.h"
#include "core/jobs/helper.h"
#include "core/jobs/inspect.h"
#include "core/jobs/label.h"
#include "core/jobs/lora_convert.h"
#include "core/jobs/lora_extract.h"
#include "core/jobs/lora_merge.h"
#include "core/jobs/merge.h"
#include "core/jobs/policy.h"
#include "core/jobs/port.h"
#include "core/jobs/ranks.h"
#include "core/jobs/record.h"
#include "core/jobs/verify.h"
#include "core/match/match.h"
#include "core/storage/hub_scope.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {
namespace {

PlanResult planned(const Call &call, const Context &context)
{
    return run(openPlanRequest(call.options, "SOURCE", "--target", context), context);
}

CallResult lending(const LendResult &lent)
{
    CallResult result = callResultOf(lent);
    result.tensors = lent.tensors;
    return result;
}

CallResult callOpen(const Call &call, const Context &context)
{
    const Options &options = call.options;
    const CheckpointPtr checkpoint =
        open(options.text("FILE"), context, options.text("--variant")).checkpoint;
    requireVariant(options.text("--variant"), {checkpoint});
    return lending(run(LendRequest{checkpoint, options.text("--root"), options.all("--allow")}));
}

CallResult callLoad(const Call &call, const Context &context)
{
    PlanResult result = planned(call, context);
    if (std::ranges::any_of(call.options.all("SOURCE"), namesRanks) && !call.options.has("--join")) {
        Log log(Policy(result.request), context);
        log.add(result.plan.diagnostics);
        log.add(checkRanksAreJoined(result.plan));
        result.diagnostics = log.diagnostics();
    }
    return lending(lendOutputOf(result));
}

CallResult callInspect(const Call &call, const Context &context)
{
    call.onStage({"reading", true});
    return callResultOf(run(inspectRequestFrom(call.options), context));
}

CallResult callConvert(const Call &call, const Context &context)
{
    const auto plan = std::make_shared<const PlanResult>(planned(call, context));
    call.onStage({"converting", true});
    return callResultOf(run(convertRequestFrom(call.options, plan), context));
}

CallResult callMerge(const Call &call, const Context &context)
{
    const auto plan =
        std::make_shared<const PlanResult>(run(openMergeRequest(call.options, context), context));
    call.onStage({"merging", true});
    return callResultOf(run(mergeConversionFrom(call.options, plan), context), plan->request.recipe.text);
}

template <auto OpenRequest>
CallResult callLora(const Call &call, const Context &context)
{
    const auto request = OpenRequest(call.options, context);
    call.onStage({"converting", true});
    return callResultOf(run(request, context));
}

CallResult callMatch(const Call &call, const Context &context)
{
    const Options &options = call.options;
    if (options.has("--prove")) {
        call.onStage({"proving"});
        const ProveOutcome outcome = run(proveRequestFrom(options, "--output"), context);
        return callResultOf(outcome, outcome.recipe);
    }
    checkWithoutProof(options);
    call.onStage({"matching"});
    const MatchOutcome outcome =
        run(matchRequestFrom(options, openPlanRequest(options, "SOURCE", "TARGET", context)), context);
    return callResultOf(outcome, formatMatch(outcome.found, outcome.source, outcome.target, context));
}

CallResult callPort(const Call &call, const Context &context)
{
    PortRequest request = portRequestFrom(call.options);
    request.beforeWriting = [&] { call.onStage({"converting", true}); };
    call.onStage({"proving"});
    const PortResult result = run(request, context);
    return callResultOf(result, result.proof.recipe);
}

CallResult callDiff(const Call &call, const Context &context)
{
    call.onStage({"comparing", true});
    return callResultOf(
        run(diffRequestFrom(call.options, openPlanRequest(call.options, "A", "B", context)), context));
}

CallResult callVerify(const Call &call, const Context &context)
{
    call.onStage({"running"});
    return callResultOf(run(verifyRequestFrom(call.options, context), context));
}

CallResult callLabel(const Call &call, const Context &context)
{
    call.onStage({"labelling"});
    return callResultOf(run(labelRequestFrom(call.options, context), context));
}

CallResult callDistill(const Call &call, const Context &context)
{
    DistillRequest request = distillRequestFrom(call.options, context);
    request.onStep = [&](const CurvePoint &point) {
        if (point.loss)
            context.progress(point.step, request.training.steps);
        else
            call.onStage({"training"});
    };
    call.onStage({"labelling"});
    return callResultOf(run(request, context));
}

CallResult callRecord(const Call &call, const Context &context)
{
    call.onStage({"recording"});
    return callResultOf(run(recordRequestFrom(call.options), context));
}

CallResult callRecipes(const Call &call, const Context & /*context*/)
{
    return callResultOf(run(RecipesRequest{call.options.text("NAME")}));
}

CallResult callOps(const Call &call, const Context & /*context*/)
{
    return callResultOf(run(OpsRequest{call.options.text("NAME")}));
}

CallResult callDoctor(const Call & /*call*/, const Context &context)
{
    return callResultOf(run(DoctorRequest{context.device}));
}

struct Callable {
    std::string_view command;
    CallResult (*run)(const Call &, const Context &);
    /// Whether it needs more of LibTorch than arithmetic, or starts Python.
    bool runsModels = false;
};

constexpr Callable callables[] = {
    {"open", callOpen},
    {"load", callLoad},
    {"inspect", callInspect},
    {"convert", callConvert},
    {"match", callMatch},
    {"diff", callDiff},
    {"merge", callMerge},
    {"lora merge", callLora<openLoraMergeRequest>},
    {"lora extract", callLora<openLoraExtractRequest>},
    {"lora convert", callLora<openLoraConvertRequest>},
    {"recipes", callRecipes},
    {"ops", callOps},
    {"port", callPort, true},
    {"verify", callVerify, true},
    {"label", callLabel, true},
    {"distill", callDistill, true},
    {"record", callRecord, true},
    {"doctor", callDoctor, true},
};

} // namespace

CallResult run(const Call &call, Context context)
{
    const auto *callable = std::ranges::find(callables, call.command, &Callable::command);
    if (callable == std::end(callables))
        throw Error(fmt::format("there is no command '{}'", call.command));
    context.device = call.options.text("--device", "auto");
    if (isGuest() && (callable->runsModels || call.options.has("--prove")))
        return runInHelper(call, context);
    return callable->run(call, context);
}

void asGuest(const std::stop_token &stop, const std::function<void()> &work)
{
    const HubScope hub(stop);
    const compute::RemoteScope computing;
    work();
}

} // namespace tensorgraft::jobs
