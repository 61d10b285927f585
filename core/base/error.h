#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace tensorgraft {

/// A failure that the user can act on. `what()` is one sentence, without a full stop.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// An Error that already names its file: "<path>: <cause>".
class FileError : public Error {
public:
    FileError(std::string_view path, std::string_view cause)
        : Error(std::string(path) + ": " + std::string(cause))
    {
    }
};

/// Thrown through a job that was asked to stop. Not an Error, so that nothing reports it as one.
class Cancelled : public std::exception {
public:
    const char *what() const noexcept override { return "cancelled"; }
};

/// Throws "<path>: cannot <action>: <errno's text>".
[[noreturn]] void throwSystemError(std::string_view path, std::string_view action);

} // namespace tensorgraft
