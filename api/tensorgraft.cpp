#include "api/tensorgraft.h"

#include "api/given_options.h"
#include "core/base/diagnostic_report.h"
#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/compute/compute.h"
#include "core/diff/checkpoint_diff.h"
#include "core/engine/conversion_report.h"
#include "core/engine/model_folder.h"
#include "core/recipe/parse_setting.h"

#include <fmt/core.h>

#include <mutex>

namespace tensorgraft::v1 {

struct Checkpoint::State {
    PlanSource opened;
    Diagnostics warnings;
};

struct Report::State {
    bool ok;
    Diagnostics diagnostics;
    Value fields;
};

struct Plan::State {
    tensorgraft::Plan plan;
    Diagnostics fromOpening;
};

struct Access {
    template <typename Public, typename... Fields>
    static Public make(Fields &&...fields)
    {
        Public made;
        made.m_state = std::make_shared<const typename Public::State>(
            typename Public::State{std::forward<Fields>(fields)...});
        return made;
    }

    template <typename Public>
    static const auto &state(const Public &object)
    {
        if (!object.m_state)
            throw Error("this object has been moved from");
        return *object.m_state;
    }
};

namespace {

Diagnostics joined(Diagnostics first, const Diagnostics &second)
{
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

Diagnostics warningsFromOpening(const Checkpoint &source, const Checkpoint *target)
{
    return joined(Access::state(source).warnings, target ? Access::state(*target).warnings : Diagnostics());
}

/// Runs `work` with a context that tells `progress`, and adds its warnings to `warnings`.
template <typename Work>
auto watched(const GivenOptions &options, const Progress &progress, Diagnostics &warnings, const Work &work)
{
    std::stop_source stop;
    std::mutex mutex;
    Context context{.stop = stop.get_token(), .device = options.text("device", "auto")};
    context.onWarning = [&](const std::string &message) {
        const std::scoped_lock lock(mutex);
        warnings.push_back({Diagnostic::Severity::Warning, "values", message});
    };
    context.onProgress = [&](std::int64_t done, std::int64_t total) {
        const std::scoped_lock lock(mutex);
        if (progress && !stop.stop_requested() && !progress(done, total))
            stop.request_stop();
    };
    compute::checkDevice(context.device);
    try {
        return work(context);
    } catch (const Cancelled &cancelled) {
        throw Error(cancelled.what());
    }
}

PlanRequest requestFrom(const GivenOptions &options, const Checkpoint &source, const Checkpoint *target)
{
    PlanRequest request{.sources = {Access::state(source).opened},
                        .sourceRoot = options.text("root"),
                        .targetRoot = options.text("target-root"),
                        .keepRest = options.has("keep-rest"),
                        .reverse = options.has("reverse")};
    if (options.has("recipe"))
        request.recipe = loadRecipe(options.text("recipe"));
    else if (options.has("set") || request.reverse)
        throw Error("the options set and reverse need a recipe");
    for (const std::string &setting : options.all("set"))
        request.params.push_back(parseSetting(setting));
    if (options.has("dtype"))
        request.dtype = parseDType(options.text("dtype"));
    if (target)
        request.setTarget(Access::state(*target).opened);
    else if (options.has("target-root"))
        throw Error("the option target-root needs a target");
    return request;
}

Plan planFor(const Checkpoint &source, const Checkpoint *target, const Options &options)
{
    const GivenOptions given(options, {"recipe", "set", "root", "target-root", "dtype"},
                             {"keep-rest", "reverse"});
    return Access::make<Plan>(makePlan(requestFrom(given, source, target)),
                              warningsFromOpening(source, target));
}

const Tensor &tensorIn(const Checkpoint &checkpoint, const std::string &key)
{
    const tensorgraft::Checkpoint &file = *Access::state(checkpoint).opened.checkpoint;
    const Item *item = file.find(key);
    if (!item || !item->isTensor())
        throw FileError(file.path(), fmt::format("has no tensor '{}'", key));
    return *item->tensor();
}

} // namespace

std::vector<std::string> Checkpoint::keys() const
{
    std::vector<std::string> found;
    for (const Item &item : Access::state(*this).opened.checkpoint->items()) {
        if (item.isTensor())
            found.push_back(item.key);
    }
    return found;
}

std::string Checkpoint::dtype(const std::string &key) const
{
    return std::string(dtypeName(tensorIn(*this, key).dtype()));
}

std::vector<std::int64_t> Checkpoint::shape(const std::string &key) const
{
    return tensorIn(*this, key).shape();
}

bool Report::ok() const
{
    return Access::state(*this).ok;
}

std::string Report::messages() const
{
    std::string lines;
    for (const Diagnostic &diagnostic : Access::state(*this).diagnostics) {
        lines += fmt::format("{}: {}{}\n", severityName(diagnostic.severity),
                             diagnostic.line > 0 ? fmt::format("line {}: ", diagnostic.line) : "",
                             printable(diagnostic.message));
    }
    return lines;
}

std::string Report::json() const
{
    return toJson(Access::state(*this).fields, JsonLayout::Indented);
}

Report Plan::report() const
{
    const auto &[plan, fromOpening] = Access::state(*this);
    Value fields;
    addDiagnostics(fields, plan.diagnostics);
    return Access::make<Report>(!plan.hasProblems(), joined(plan.diagnostics, fromOpening),
                                std::move(fields));
}

Checkpoint open(const std::string &path)
{
    Diagnostics warnings;
    const auto warn = [&](const std::string &message) {
        warnings.push_back({Diagnostic::Severity::Warning, "input", message});
    };
    PlanSource opened = openSource(path, {.onWarning = warn});
    for (const std::string &warning : opened.checkpoint->contents().warnings)
        warn(path + ": " + warning);
    return Access::make<Checkpoint>(std::move(opened), std::move(warnings));
}

Plan plan(const Checkpoint &source, const Options &options)
{
    return planFor(source, nullptr, options);
}

Plan plan(const Checkpoint &source, const Checkpoint &target, const Options &options)
{
    return planFor(source, &target, options);
}

Report convert(const Plan &plan, const std::string &output, const Options &options, const Progress &progress)
{
    const GivenOptions given(options, {"max-shard-size", "device"}, {"force", "dry-run"});
    const auto &state = Access::state(plan);
    Conversion conversion = prepareConversion(
        state.plan, {output, given.has("force"),
                     given.has("max-shard-size") ? parseByteSize(given.text("max-shard-size")) : 0});
    const bool possible = !hasProblems(conversion.diagnostics);
    Diagnostics warnings = state.fromOpening;
    const ConversionResult result = watched(given, progress, warnings, [&](const Context &context) {
        return possible && !given.has("dry-run") ? runConversion(conversion, context) : ConversionResult();
    });
    conversion.diagnostics = joined(conversion.diagnostics, result.diagnostics);
    return Access::make<Report>(possible, joined(conversion.diagnostics, warnings),
                                reportOf(state.plan, conversion, result.files));
}

Report diff(const Checkpoint &a, const Checkpoint &b, const Options &options, const Progress &progress)
{
    const GivenOptions given(options, {"recipe", "set", "root", "target-root", "atol", "rtol", "device"});
    const PlanRequest request = requestFrom(given, a, &b);
    Diagnostics warnings = warningsFromOpening(a, &b);
    const CheckpointDiff found = watched(given, progress, warnings, [&](const Context &context) {
        return diffCheckpoints(request, {given.amount("atol"), given.amount("rtol")}, context);
    });
    return Access::make<Report>(found.agrees(), joined(found.diagnostics, warnings), reportOf(found));
}

std::string version()
{
    return std::string(programVersion());
}

} // namespace tensorgraft::v1
