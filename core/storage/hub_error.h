#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace tensorgraft {

/// The Hub did not give what was asked for: "<path>: <cause>". Not an Error, since code that passes over an
/// unreadable config must not pass over one that the network merely failed to bring.
class HubError : public std::runtime_error {
public:
    HubError(std::string_view path, std::string_view cause)
        : std::runtime_error(std::string(path) + ": " + std::string(cause))
    {
    }
};

} // namespace tensorgraft
