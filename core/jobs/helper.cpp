#include "core/jobs/helper.h"

#include "core/base/json.h"
#include "core/compute/remote.h"
#include "core/formats/hdf5/guest_rehearsal.h"
#include "core/io/helper_process.h"
#include "core/jobs/device.h"
#include "core/storage/hub_scope.h"

#include <thread>

// The guest sends the command, and then each option's name and value. It gets messages that start with one of
// the words below, the last of which is an answer, a failure or a cancellation.
namespace tensorgraft::jobs {
namespace {

constexpr std::string_view callService = "call";

constexpr std::string_view stage = "stage";
constexpr std::string_view progress = "progress";
constexpr std::string_view answer = "answer";
constexpr std::string_view failure = "failure";
constexpr std::string_view cancellation = "cancellation";

std::string textOf(const CallResult &result)
{
    Value::List diagnostics;
    for (const auto &[severity, kind, message, key, sourceKey, rule, line] : result.diagnostics)
        diagnostics.emplace_back(
            Value::List{static_cast<int>(severity), kind, message, key, sourceKey, rule, line});
    return toJson(Value::List{result.ok, std::move(diagnostics), result.fields, result.recipe},
                  JsonLayout::OneLine, NonFinite::AsPython);
}

CallResult resultIn(const std::string &text)
{
    const Value::List parts = parseJson(text).asList();
    CallResult result{parts.at(0).asBool(), {}, parts.at(2), parts.at(3).asText()};
    for (const Value &diagnostic : parts.at(1).asList()) {
        const Value::List &of = diagnostic.asList();
        result.diagnostics.push_back({static_cast<Diagnostic::Severity>(of.at(0).asInteger()),
                                      of.at(1).asText(), of.at(2).asText(), of.at(3).asText(),
                                      of.at(4).asText(), static_cast<int>(of.at(5).asInteger()),
                                      static_cast<int>(of.at(6).asInteger())});
    }
    return result;
}

void serveCall(const Channel &channel, const std::stop_token &signalled)
{
    const Channel::Message words = channel.receive().value();
    Call call{words.at(0)};
    for (std::size_t at = 1; at + 1 < words.size(); at += 2)
        call.options.given[words[at]].push_back(words[at + 1]);

    const std::stop_source stop;
    const std::stop_callback onSignal(signalled, [&] { stop.request_stop(); });
    // The guest sends nothing more: its end closes when it wants us to stop, or dies.
    const std::jthread watcher([&](const std::stop_token &isOver) {
        try {
            channel.receive(isOver);
            stop.request_stop();
        } catch (const Cancelled &) { // NOLINT(bugprone-empty-catch): the job has ended first
        }
    });

    std::mutex mutex;
    const auto send = [&](const std::vector<std::string_view> &message) {
        const std::scoped_lock lock(mutex);
        channel.send(message);
    };
    call.onStage = [&](const Stage &next) { send({stage, next.activity, next.countsBytes ? "bytes" : ""}); };
    const Context context{.stop = stop.get_token(), .onProgress = [&](std::int64_t done, std::int64_t total) {
                              send({progress, std::to_string(done), std::to_string(total)});
                          }};
    try {
        const HubScope scope(context.stop);
        // For `doctor`, a device that does not work is an answer.
        if (call.command != "doctor")
            dedicateTo(call.options.text("--device", "auto"));
        send({answer, textOf(run(call, context))});
    } catch (const Cancelled &) {
        send({cancellation});
    } catch (const std::bad_alloc &) {
        send({failure, "out of memory"});
    } catch (const std::exception &error) {
        send({failure, error.what()});
    }
}

} // namespace

CallResult runInHelper(const Call &call, const Context &context)
{
    std::vector<std::string_view> words = {call.command};
    for (const auto &[name, values] : call.options.given) {
        for (const std::string &value : values)
            words.insert(words.end(), {name, value});
    }
    HelperProcess helper{std::string(callService)};
    helper.channel().send(words);
    const std::stop_callback onStop(context.stop, [&] { helper.channel().finish(); });
    while (true) {
        const Channel::Message message = helper.receive({});
        if (message.at(0) == stage)
            call.onStage({message.at(1), !message.at(2).empty()});
        else if (message[0] == progress)
            context.progress(std::stoll(message.at(1)), std::stoll(message.at(2)));
        else if (message[0] == answer)
            return resultIn(message.at(1));
        else if (message[0] == failure)
            throw Error(message.at(1));
        else
            throw Cancelled();
    }
}

void serveGuest(std::string_view service, const std::vector<Channel> &channels, const std::stop_token &stop)
{
    if (service == compute::remoteService)
        compute::serveRemotely(channels);
    else if (service == hdf5::rehearsalService)
        hdf5::serveRehearsal(channels.front());
    else
        serveCall(channels.front(), stop);
}

} // namespace tensorgraft::jobs
