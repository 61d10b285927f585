#include "core/io/channel.h"

#include "core/base/error.h"

#include <cerrno>
#include <poll.h>
#include <sys/socket.h>

// A message is the number of its parts, their lengths, and their bytes.
namespace tensorgraft {

void Channel::send(const std::vector<std::string_view> &parts) const
{
    std::vector<std::size_t> head = {parts.size()};
    for (const std::string_view part : parts)
        head.push_back(part.size());
    sendBytes(head.data(), head.size() * sizeof head[0]);
    for (const std::string_view part : parts)
        sendBytes(part.data(), part.size());
}

std::optional<Channel::Message> Channel::receive(const std::stop_token &stop) const
{
    std::size_t count = 0;
    if (!receiveBytes(&count, sizeof count, stop))
        return std::nullopt;
    std::vector<std::size_t> lengths(count);
    if (!receiveBytes(lengths.data(), count * sizeof lengths[0], stop))
        return std::nullopt;
    Message message;
    for (const std::size_t length : lengths) {
        if (!receiveBytes(message.emplace_back(length, '\0').data(), length, stop))
            return std::nullopt;
    }
    return message;
}

void Channel::finish() const
{
    ::shutdown(m_socket.get(), SHUT_WR);
}

void Channel::sendBytes(const void *bytes, std::size_t length) const
{
    for (std::size_t done = 0; done < length;) {
        const ssize_t sent =
            ::send(m_socket.get(), static_cast<const char *>(bytes) + done, length - done, MSG_NOSIGNAL);
        if (sent >= 0)
            done += sent;
        else if (errno != EINTR)
            return finish();
    }
}

bool Channel::receiveBytes(void *bytes, std::size_t length, const std::stop_token &stop) const
{
    for (std::size_t done = 0; done < length;) {
        if (stop.stop_requested())
            throw Cancelled();
        if (pollfd wanted{m_socket.get(), POLLIN}; ::poll(&wanted, 1, stop.stop_possible() ? 20 : -1) <= 0)
            continue;
        const ssize_t got = ::recv(m_socket.get(), static_cast<char *>(bytes) + done, length - done, 0);
        if (got > 0)
            done += got;
        else if (got == 0 || errno != EINTR)
            return false;
    }
    return true;
}

} // namespace tensorgraft
