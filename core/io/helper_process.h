#pragma once

#include "core/io/channel.h"

#include <mutex>
#include <sys/types.h>

namespace tensorgraft {

/// The program `tensorgraft`, doing for a guest (core/base/guest.h) what must not happen in its host. It is
/// spawned, never forked, and is deaf to the terminal's Ctrl-C. It ends when its channels do, so also with
/// the host. core/jobs/helper.h is its side.
class HelperProcess {
public:
    /// Its command line is this, the service, and the number of channels.
    static constexpr std::string_view option = "--serve-guest";

    /// Throws FileError.
    explicit HelperProcess(const std::string &service, std::size_t channelCount = 1);
    HelperProcess(const HelperProcess &) = delete;
    HelperProcess &operator=(const HelperProcess &) = delete;
    /// Kills it, if it still runs.
    ~HelperProcess();

    const Channel &channel(std::size_t index = 0) const { return m_channels[index]; }
    /// Throws Error, saying how it ended, when it does so in place of sending; and Cancelled.
    Channel::Message receive(const std::stop_token &stop, std::size_t index = 0);

    /// In the helper.
    static std::vector<Channel> inheritedChannels(std::string_view count);

private:
    /// As waitpid() gives it.
    int end();

    std::vector<Channel> m_channels;
    pid_t m_id = 0;
    std::once_flag m_ended;
    int m_status = 0;
};

} // namespace tensorgraft
