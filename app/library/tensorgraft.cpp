#include "app/library/tensorgraft.h"

#include "core/base/diagnostic_report.h"
#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/jobs/convert.h"
#include "core/jobs/diff.h"

#include <fmt/core.h>

#include <mutex>

namespace tensorgraft::v1 {

struct Checkpoint::State {
    PlanSource opened;
};

struct Report::State {
    bool ok;
    Diagnostics diagnostics;
    Value fields;
};

struct Plan::State {
    jobs::PlanResultPtr planned;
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

/// Under the command line's names. Throws Error for an option that the function would ignore.
jobs::Options parsed(const Options &options, const std::vector<std::string> &withValue,
                     const std::vector<std::string> &flags = {})
{
    std::vector<std::string> known = withValue;
    known.insert(known.end(), flags.begin(), flags.end());
    jobs::Options named;
    for (const auto &[name, value] : options) {
        if (std::ranges::count(known, name) == 0)
            throw Error(fmt::format("'{}' is not an option here; there are {}", name, joinText(known, ", ")));
        const bool isFlag = std::ranges::count(flags, name) > 0;
        if (isFlag != value.empty())
            throw Error(fmt::format("the option {} {}", name, isFlag ? "takes no value" : "needs a value"));
        if (!isFlag && name != "set" && name != "allow" && named.has("--" + name))
            throw Error(fmt::format("the option {} is given more than once", name));
        named.given["--" + name].push_back(value);
    }
    return named;
}

template <typename Result>
Report reportOf(const Result &result)
{
    return Access::make<Report>(result.ok(), result.diagnostics, result.json());
}

template <typename Request>
Report runWatched(const Request &request, const jobs::Options &options, const Progress &progress)
{
    const std::stop_source stop;
    std::mutex mutex;
    Context context{.stop = stop.get_token(), .device = options.text("--device", "auto")};
    context.onProgress = [&](std::int64_t done, std::int64_t total) {
        const std::scoped_lock lock(mutex);
        if (progress && !stop.stop_requested() && !progress(done, total))
            stop.request_stop();
    };
    try {
        return reportOf(jobs::run(request, context));
    } catch (const Cancelled &cancelled) {
        throw Error(cancelled.what());
    }
}

Plan planFor(const Checkpoint &source, const std::optional<PlanSource> &target, const Options &options)
{
    const jobs::Options given = parsed(
        options, {"recipe", "set", "root", "target-root", "dtype", "allow", "drop-layers", "add-tokens"},
        {"keep-rest", "reverse"});
    return Access::make<Plan>(std::make_shared<const jobs::PlanResult>(
        jobs::run(jobs::planRequestFrom(given, {Access::state(source).opened}, target))));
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
    return reportOf(*Access::state(*this).planned);
}

Checkpoint open(const std::string &path)
{
    return Access::make<Checkpoint>(jobs::open(path));
}

Plan plan(const Checkpoint &source, const Options &options)
{
    return planFor(source, std::nullopt, options);
}

Plan plan(const Checkpoint &source, const Checkpoint &target, const Options &options)
{
    return planFor(source, Access::state(target).opened, options);
}

Report convert(const Plan &plan, const std::string &output, const Options &options, const Progress &progress)
{
    jobs::Options given =
        parsed(options, {"format", "max-shard-size", "device", "allow"}, {"force", "dry-run"});
    given.given["--output"] = {output};
    return runWatched(jobs::convertRequestFrom(given, Access::state(plan).planned), given, progress);
}

Report diff(const Checkpoint &a, const Checkpoint &b, const Options &options, const Progress &progress)
{
    const jobs::Options given =
        parsed(options, {"recipe", "set", "root", "target-root", "atol", "rtol", "device", "allow"});
    PlanRequest files = jobs::planRequestFrom(given, {Access::state(a).opened}, Access::state(b).opened);
    return runWatched(jobs::diffRequestFrom(given, std::move(files)), given, progress);
}

std::string version()
{
    return std::string(programVersion());
}

} // namespace tensorgraft::v1
