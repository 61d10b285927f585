#include "core/storage/retries.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/storage/hub_error.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <ctime>
#include <mutex>

namespace tensorgraft::http {
namespace {

/// Twice the window in which the Hub counts requests.
constexpr std::int64_t longestWaitSeconds = 600;
constexpr std::int64_t shortestToldSeconds = 5;

/// From `RateLimit: "api";r=0;t=55`, which every answer has: r requests remain for t seconds.
std::optional<std::int64_t> secondsUntilReset(std::string_view limit)
{
    std::map<std::string, std::optional<std::int64_t>> fields;
    for (std::string field : splitText(limit.substr(0, limit.find(',')), ';')) {
        std::erase(field, ' ');
        if (const std::size_t equals = field.find('='); equals != std::string::npos)
            fields[field.substr(0, equals)] = parseInteger(field.substr(equals + 1));
    }
    return fields["r"] == 0 ? fields["t"] : std::nullopt;
}

std::optional<std::int64_t> secondsAskedFor(const Response &response)
{
    std::optional<std::int64_t> seconds;
    if (const std::string after(response.header("retry-after")); !after.empty())
        seconds = parseInteger(after) ? parseInteger(after) : secondsUntil(after);
    if (response.status == 429)
        seconds = std::max(seconds, secondsUntilReset(response.header("ratelimit")));
    return seconds >= 0 ? seconds : std::nullopt;
}

std::atomic<void (*)(const std::string &)> waitListener = nullptr;

/// Once for all the threads that are asked to wait for about the same moment.
void tellOfWait(const std::string &cause, std::int64_t seconds)
{
    static std::atomic<std::time_t> toldUntil = 0;
    const auto listener = waitListener.load();
    const std::time_t until = std::time(nullptr) + seconds;
    if (listener && seconds >= shortestToldSeconds &&
        until - toldUntil.exchange(until) >= shortestToldSeconds)
        listener(fmt::format("{}; waiting {} seconds, as it asks", cause, seconds));
}

} // namespace

void setWaitListener(void (*listener)(const std::string &message))
{
    waitListener = listener;
}

bool mayPass(const Response &response)
{
    if (!response.failure.empty() && (response.status == 0 || response.hasContent()))
        return !response.isFailureLasting;
    return response.status == 408 || response.status == 429 || response.status == 500 ||
           (response.status >= 502 && response.status <= 504);
}

Retries::Retries(std::string path, std::stop_token stop, int most)
    : m_path(std::move(path)), m_stop(std::move(stop)), m_most(most)
{
}

void Retries::wait(const Response &response, const std::string &cause)
{
    const std::optional<std::int64_t> asked = secondsAskedFor(response);
    if (asked > longestWaitSeconds)
        throw HubError(m_path,
                       fmt::format("{}; it asks to wait {} seconds, so try again then", cause, *asked));
    if (m_made == m_most)
        throw HubError(m_path, fmt::format("{}; tried {} times", cause, m_made + 1));
    // The server has rounded its seconds.
    const std::chrono::milliseconds pause(asked ? *asked * 1000 + std::min<std::int64_t>(*asked, 5) * 200
                                                : 1000 << std::min(m_made, 3));
    ++m_made;
    tellOfWait(cause, asked.value_or(0));
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, m_stop, pause, [] { return false; });
    if (m_stop.stop_requested())
        throw Cancelled();
}

} // namespace tensorgraft::http
