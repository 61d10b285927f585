#include "app/library/tensorgraft.h"

#include "core/base/diagnostic_report.h"
#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/jobs/call.h"
#include "core/jobs/convert.h"
#include "core/jobs/diff.h"
#include "core/jobs/held.h"
#include "core/jobs/read.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <mutex>
#include <unordered_map>

namespace tensorgraft::v1 {

struct Checkpoint::State {
    PlanSource opened;
    /// Made when values are first asked for.
    mutable std::once_flag isLent;
    mutable jobs::LendResult lending;
    mutable std::unordered_map<std::string, TensorPtr> lent;
};

struct Report::State {
    bool ok;
    Diagnostics diagnostics;
    Value fields;
    std::string recipe;
};

struct Plan::State {
    jobs::PlanResultPtr planned;
};

struct Access {
    template <typename Public, typename... Fields>
    static Public make(Fields &&...fields)
    {
        Public made;
        made.m_state = std::shared_ptr<const typename Public::State>(
            new typename Public::State{std::forward<Fields>(fields)...});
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
        const bool repeats =
            name == "set" || name == "allow" || name == "input-shape" || name.ends_with("-key");
        if (!isFlag && !repeats && named.has("--" + name))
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

void watch(const jobs::Options &options, const Progress &progress,
           const std::function<void(const Context &)> &work)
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
        jobs::asGuest(context.stop, [&] { work(context); });
    } catch (const Cancelled &cancelled) {
        throw Error(cancelled.what());
    }
}

template <typename Request>
Report runWatched(const Request &request, const jobs::Options &options, const Progress &progress)
{
    std::optional<Report> report;
    watch(options, progress, [&](const Context &context) { report = reportOf(jobs::run(request, context)); });
    return *report;
}

Report call(const std::string &command, const jobs::Options &options, const Progress &progress)
{
    jobs::CallResult result;
    watch(options, progress,
          [&](const Context &context) { result = jobs::run(jobs::Call{command, options}, context); });
    return Access::make<Report>(result.ok, result.diagnostics, result.fields, result.recipe);
}

/// For `match --prove` and `port`.
jobs::Options parsedForProof(const std::string &source, const std::string &target, const Options &options,
                             std::vector<std::string> own)
{
    own.insert(own.end(), {"root", "target-root", "values", "allow", "teacher", "student", "input", "prompt",
                           "seed", "time-limit", "variant", "device", "python"});
    jobs::Options given = parsed(options, own, {"force", "trust-remote-code"});
    given.given["SOURCE"] = {source};
    given.given["TARGET"] = {target};
    return given;
}

Plan planFor(const std::vector<Source> &sources, const std::optional<PlanSource> &target,
             const Options &options)
{
    const jobs::Options given = parsed(
        options, {"recipe", "set", "root", "target-root", "dtype", "allow", "drop-layers", "add-tokens"},
        {"keep-rest", "reverse"});
    if (sources.empty())
        throw Error("there is no source");
    std::vector<PlanSource> opened;
    opened.reserve(sources.size());
    for (const auto &[checkpoint, name] : sources)
        opened.emplace_back(Access::state(checkpoint).opened).prefix = name;
    return Access::make<Plan>(std::make_shared<const jobs::PlanResult>(
        jobs::run(jobs::planRequestFrom(given, std::move(opened), target))));
}

void requireOk(const jobs::Result &result)
{
    if (!result.ok())
        throw Error(result.diagnostics.front().message);
}

const Tensor &tensorIn(const Checkpoint &checkpoint, const std::string &key)
{
    const tensorgraft::Checkpoint &file = *Access::state(checkpoint).opened.checkpoint;
    const Item *item = file.find(key);
    if (!item || !item->isTensor())
        throw FileError(file.path(), fmt::format("has no tensor '{}'", key));
    return *item->tensor();
}

TensorPtr lentTensor(const Checkpoint &checkpoint, const std::string &key)
{
    tensorIn(checkpoint, key);
    const auto &state = Access::state(checkpoint);
    std::call_once(state.isLent, [&] {
        state.lending = jobs::run(jobs::LendRequest{state.opened.checkpoint});
        for (auto &[name, tensor] : std::exchange(state.lending.tensors, {}))
            state.lent.emplace(std::move(name), std::move(tensor));
    });
    requireOk(state.lending);
    return state.lent.at(key);
}

template <typename Element>
std::vector<Element> elementsOf(const std::string &key, const TensorPtr &tensor)
{
    std::vector<Element> elements(tensor->bytes() / sizeof(Element));
    const jobs::ReadRequest request{{{key, tensor, reinterpret_cast<std::byte *>(elements.data())}}};
    watch({}, {}, [&](const Context &context) { requireOk(jobs::run(request, context)); });
    return elements;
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

std::vector<std::byte> Checkpoint::bytes(const std::string &key) const
{
    return elementsOf<std::byte>(key, lentTensor(*this, key));
}

std::vector<std::byte> Checkpoint::bytes(const std::string &key, std::int64_t first, std::int64_t count) const
{
    const TensorPtr whole = lentTensor(*this, key);
    if (first < 0 || count < 0 || count > whole->count() - first)
        throw Error(
            fmt::format("{} has no {} elements from {}: it is {}", key, count, first, describe(*whole)));
    const TensorPtr flat = jobs::partOf(whole, {}, {whole->count()});
    return elementsOf<std::byte>(key, jobs::partOf(flat, {{first, count}}, {count}));
}

std::vector<float> Checkpoint::floats(const std::string &key) const
{
    return elementsOf<float>(key, cast(lentTensor(*this, key), DType::Float32));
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

std::string Report::recipe() const
{
    return Access::state(*this).recipe;
}

Checkpoint Plan::output() const
{
    const jobs::LendResult lent = jobs::lendOutputOf(*Access::state(*this).planned);
    requireOk(lent);
    std::vector<Child> children;
    children.reserve(lent.tensors.size());
    for (const auto &[key, tensor] : lent.tensors)
        children.push_back({{key}, tensorNode(tensor)});
    return Access::make<Checkpoint>(jobs::hold("the plan's output", mapNode(std::move(children))));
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
    return planFor({Source{source}}, std::nullopt, options);
}

Plan plan(const Checkpoint &source, const Checkpoint &target, const Options &options)
{
    return planFor({Source{source}}, Access::state(target).opened, options);
}

Plan plan(const std::vector<Source> &sources, const Options &options)
{
    return planFor(sources, std::nullopt, options);
}

Plan plan(const std::vector<Source> &sources, const Checkpoint &target, const Options &options)
{
    return planFor(sources, Access::state(target).opened, options);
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

Report match(const Checkpoint &source, const Checkpoint &target, const Options &options,
             const Progress &progress)
{
    jobs::Options given = parsed(options, {"output", "root", "target-root", "values", "allow"}, {"force"});
    given.given["SOURCE"] = {"<source>"};
    given.given["TARGET"] = {"<target>"};
    const jobs::HeldScope held(
        {{"<source>", Access::state(source).opened}, {"<target>", Access::state(target).opened}});
    return call("match", given, progress);
}

Report prove(const std::string &source, const std::string &target, const Options &options,
             const Progress &progress)
{
    jobs::Options given = parsedForProof(source, target, options, {"output"});
    given.given["--prove"] = {""};
    return call("match", given, progress);
}

Report port(const std::string &source, const std::string &target, const std::string &output,
            const Options &options, const Progress &progress)
{
    jobs::Options given =
        parsedForProof(source, target, options, {"save-recipe", "dtype", "format", "max-shard-size"});
    given.given["--output"] = {output};
    return call("port", given, progress);
}

Report verify(const std::string &teacher, const std::string &student, const Options &options,
              const Progress &progress)
{
    jobs::Options given = parsed(options,
                                 {"teacher-weights",
                                  "teacher-root",
                                  "teacher-output",
                                  "student-weights",
                                  "student-root",
                                  "student-output",
                                  "input",
                                  "input-key",
                                  "input-shape",
                                  "student-input",
                                  "student-input-key",
                                  "prompt",
                                  "seed",
                                  "batch-size",
                                  "atol",
                                  "rtol",
                                  "time-limit",
                                  "device",
                                  "python",
                                  "allow"},
                                 {"trust-remote-code"});
    given.given["--teacher"] = {teacher};
    given.given["--student"] = {student};
    return call("verify", given, progress);
}

std::string version()
{
    return std::string(programVersion());
}

} // namespace tensorgraft::v1
