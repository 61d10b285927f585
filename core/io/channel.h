#pragma once

#include "core/io/descriptor.h"

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

namespace tensorgraft {

/// One end of a connection between two of our processes. One thread may send while another receives.
class Channel {
public:
    using Message = std::vector<std::string>;

    explicit Channel(Descriptor socket) : m_socket(std::move(socket)) {}

    /// To an end that has gone, this sends nothing; receive() then tells.
    void send(const std::vector<std::string_view> &parts) const;
    /// Empty once the other end has finished or gone. Throws Cancelled.
    std::optional<Message> receive(const std::stop_token &stop = {}) const;
    /// Says that nothing more will be sent.
    void finish() const;

private:
    void sendBytes(const void *bytes, std::size_t length) const;
    bool receiveBytes(void *bytes, std::size_t length, const std::stop_token &stop) const;

    Descriptor m_socket;
};

} // namespace tensorgraft
