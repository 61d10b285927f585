#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <stop_token>
#include <string>

namespace tensorgraft::http {

struct Request {
    std::string url;
    /// Sent as a bearer token, unless it is empty.
    std::string token;
    /// "FIRST-LAST". Empty for all, which may then travel compressed.
    std::string range;
    long timeoutSeconds = 0;
};

struct Response {
    /// 0 when none came.
    long status = 0;
    /// By their names in lower case.
    std::map<std::string, std::string, std::less<>> headers;
    /// Where a redirect leads, as a whole URL.
    std::string location;
    /// Why the transfer broke off, or empty. It holds no URL.
    std::string failure;
    /// Whether trying again cannot help that, as with a bad certificate.
    bool isFailureLasting = false;

    /// Empty when it is absent.
    std::string_view header(std::string_view name) const;
    bool hasContent() const { return status == 200 || status == 206; }
};

/// Gets the pieces of a response that hasContent(). Returns false to end the transfer, which is no failure.
using Sink = std::function<bool(const Response &response, std::string_view piece)>;

/// One GET, over a connection that is kept for later ones. Follows no redirect. Throws Cancelled.
/// Thread-safe.
Response get(const Request &request, const Sink &sink, const std::stop_token &stop);

/// "https://host:443". Empty for what is no URL of HTTP or HTTPS.
std::string originOf(const std::string &url);
/// A link, which may be relative to `base`, as a whole URL; or empty.
std::string resolved(const std::string &base, const std::string &link);
/// From now until a date of HTTP; negative when that is past, or no date.
std::int64_t secondsUntil(const std::string &date);

} // namespace tensorgraft::http
