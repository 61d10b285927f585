#pragma once

#include "core/base/value.h"
#include "core/storage/http.h"
#include "core/storage/hub_name.h"
#include "core/storage/hub_settings.h"

#include <mutex>
#include <span>

namespace tensorgraft {

/// A file, as a commit's listing has it.
struct HubEntry {
    std::string path;
    std::int64_t size = 0;
    /// What the cache calls its content, or empty.
    std::string blob;
};

/// The requests about one repository. Each throws HubError or Cancelled. Thread-safe.
class HubClient {
public:
    HubClient(HubName name, HubSettings settings);

    const HubName &name() const { return m_name; }
    const HubSettings &settings() const { return m_settings; }

    /// The commit that the revision stands for now.
    std::string findCommit(const std::stop_token &stop) const;
    std::vector<HubEntry> listFiles(const std::string &commit, const std::stop_token &stop) const;
    /// Fills `out` from `offset` on, resuming where a transfer breaks off.
    void download(const std::string &commit, const HubEntry &file, std::int64_t offset, std::span<char> out,
                  const std::stop_token &stop) const;

private:
    struct Address {
        std::string url;
        /// Whether it lies at the endpoint, and so did all that led to it. Only then is the token sent.
        bool isTrusted = true;
    };
    /// Where a file was redirected to. Going there at once halves the requests, and the Hub counts none.
    struct Shortcut {
        Address address;
        bool hasWorked = false;
    };

    Address next(const Address &from, const std::string &url, const std::string &shown) const;
    /// Leaves `address` at the last redirect's.
    http::Response follow(Address &address, const std::string &range, const http::Sink &sink,
                          const std::string &shown, const std::stop_token &stop) const;
    /// Moves `address` on to the next page, or empties it.
    Value getPage(Address &address, bool isFirstContact, const std::stop_token &stop) const;
    http::Response getRange(const std::string &url, const std::string &range, const http::Sink &sink,
                            Address &reached, const std::string &shown, const std::stop_token &stop) const;
    std::string causeOf(const http::Response &response, const Address &address) const;
    std::string apiUrl(const std::string &rest) const;

    HubName m_name;
    HubSettings m_settings;
    mutable std::mutex m_mutex;
    mutable std::map<std::string, Shortcut> m_shortcuts;
    /// False once one has failed at its first use: the server signs its addresses for one request.
    mutable bool m_takesShortcuts = true;
};

} // namespace tensorgraft
