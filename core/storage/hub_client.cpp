#include "core/storage/hub_client.h"

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/storage/hub_error.h"
#include "core/storage/retries.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace tensorgraft {
namespace {

constexpr int mostRedirects = 10;
constexpr std::size_t mostPageBytes = 64'000'000;
constexpr std::size_t mostEntries = 200'000;
constexpr std::size_t mostPages = 4000;
/// How much of a file is passed over to reach a range, where a server sends the whole.
constexpr std::int64_t mostSkippedBytes = 16'000'000;

/// From `Link: <URL>; rel="next", <URL>; rel="last"`.
std::string nextLink(std::string_view links)
{
    for (std::string part : splitText(links, '<')) {
        const std::size_t end = part.find('>');
        std::erase(part, '"');
        if (end != std::string::npos && part.find("rel=next", end) != std::string::npos)
            return part.substr(0, end);
    }
    return {};
}

HubEntry entryFrom(const Value &item)
{
    const Value *large = item.find("lfs");
    const Value *blob = (large && large->isMap() ? *large : item).find("oid");
    return {item.at("path").asText(), item.at("size").asInteger(),
            blob && blob->isText() ? blob->asText() : ""};
}

/// Takes one response's bytes for a range, once its headers show that they are the right ones.
class RangeSink {
public:
    RangeSink(const std::string &shown, std::int64_t fileSize, std::int64_t offset, std::span<char> out)
        : m_shown(shown), m_fileSize(fileSize), m_offset(offset), m_out(out)
    {
    }

    std::string range() const { return fmt::format("{}-{}", m_offset, m_offset + std::ssize(m_out) - 1); }
    std::size_t taken() const { return m_taken; }

    bool take(const http::Response &response, std::string_view piece)
    {
        if (!m_toSkip)
            m_toSkip = bytesBefore(response);
        const std::size_t skipped = std::min(*m_toSkip, piece.size());
        *m_toSkip -= skipped;
        piece.remove_prefix(skipped);
        const std::size_t copied = piece.copy(m_out.data() + m_taken, m_out.size() - m_taken);
        m_taken += copied;
        return copied == piece.size();
    }

private:
    std::size_t bytesBefore(const http::Response &response) const
    {
        if (const std::string_view coding = response.header("content-encoding");
            !coding.empty() && coding != "identity")
            throw HubError(m_shown, "the server sends it compressed, so that no range of it can be read");
        const std::string_view sent = response.header("content-range");
        const std::optional<std::int64_t> size = parseInteger(
            response.status == 206 ? sent.substr(sent.rfind('/') + 1) : response.header("content-length"));
        if (size && *size != m_fileSize)
            throw HubError(m_shown, fmt::format("the server sends a file of {} bytes, but lists one of {}",
                                                *size, m_fileSize));
        if (response.status == 206 && !sent.starts_with(fmt::format("bytes {}-", m_offset)))
            throw HubError(m_shown, "the server sends another range of it than was asked for");
        // Without a size, it could as well be a proxy's page.
        if (response.status == 200 && (!size || m_offset > mostSkippedBytes))
            throw HubError(m_shown, "the server does not send ranges of it; download it with `hf download`");
        return response.status == 200 ? m_offset : 0;
    }

    const std::string &m_shown;
    std::int64_t m_fileSize;
    std::int64_t m_offset;
    std::span<char> m_out;
    std::optional<std::size_t> m_toSkip;
    std::size_t m_taken = 0;
};

} // namespace

HubClient::HubClient(HubName name, HubSettings settings)
    : m_name(std::move(name)), m_settings(std::move(settings))
{
}

std::string HubClient::apiUrl(const std::string &rest) const
{
    if (http::originOf(m_settings.endpoint).empty())
        throw HubError(m_name.shown(), "HF_ENDPOINT is no URL that starts with https:// or http://");
    return fmt::format("{}/api/{}/{}/{}", m_settings.endpoint, m_name.kind, m_name.repository, rest);
}

HubClient::Address HubClient::next(const Address &from, const std::string &url,
                                   const std::string &shown) const
{
    const std::string origin = http::originOf(url);
    if (origin.empty() || (http::originOf(from.url).starts_with("https:") && !origin.starts_with("https:")))
        throw HubError(shown, "the server refers to an address that is not HTTPS, which is not followed");
    return {url, from.isTrusted && origin == http::originOf(m_settings.endpoint)};
}

http::Response HubClient::follow(Address &address, const std::string &range, const http::Sink &sink,
                                 const std::string &shown, const std::stop_token &stop) const
{
    for (int redirects = 0; redirects <= mostRedirects; ++redirects) {
        http::Response response = http::get(
            {address.url, address.isTrusted ? m_settings.token : "", range, m_settings.timeoutSeconds}, sink,
            stop);
        if (response.status / 100 != 3 || response.location.empty())
            return response;
        address = next(address, response.location, shown);
    }
    throw HubError(shown, fmt::format("the server redirects more than {} times", mostRedirects));
}

std::string HubClient::causeOf(const http::Response &response, const Address &address) const
{
    // The rest of a URL may be a signature.
    const std::string server = printable(http::originOf(address.url));
    if (response.status == 0)
        return fmt::format("cannot reach {}: {}", server, response.failure);
    if (response.hasContent())
        return fmt::format("the transfer from {} breaks off: {}", server,
                           response.failure.empty() ? "nothing is sent" : response.failure);

    const std::string_view code = response.header("x-error-code");
    std::string said(response.header("x-error-message"));
    const std::string &token = m_settings.token;
    const char *const logIn = "set HF_TOKEN or run `hf auth login`";
    if (code == "RevisionNotFound")
        return fmt::format("it has no branch, tag or commit '{}'", printable(m_name.revision));
    if (code == "GatedRepo")
        return fmt::format("{} is gated; ask for access on its page{}", m_name.repository,
                           token.empty() ? fmt::format(", and {}", logIn)
                                         : ", with the account of your token, which must allow gated models");
    if (response.status == 401 && said.starts_with("Invalid credentials"))
        return fmt::format("the Hub does not accept your token; {}", logIn);
    // The Hub does not tell strangers which private repositories exist.
    if (code == "RepoNotFound" || (response.status == 401 && address.isTrusted))
        return fmt::format("the Hub has no {}, or it is private{}", m_name.repository,
                           token.empty() ? fmt::format("; for a private one, {}", logIn)
                                         : " and your token gives no access");
    if (!token.empty() && said.find(token) != std::string::npos)
        said.clear();
    return fmt::format("{} answers with status {}{}{}", server, response.status, said.empty() ? "" : ": ",
                       printable(said.substr(0, 300)));
}

Value HubClient::getPage(Address &address, bool isFirstContact, const std::stop_token &stop) const
{
    const std::string shown = m_name.shown();
    http::Retries retries(shown, stop);
    // Without a network or with a wrong endpoint, nobody should wait for long.
    http::Retries reconnections(shown, stop, 1);
    for (;;) {
        std::string text;
        const auto append = [&](const http::Response &, std::string_view piece) {
            if (text.append(piece).size() > mostPageBytes)
                throw HubError(shown, "the server's answer is over the limit of 64 MB");
            return true;
        };
        Address reached = address;
        const http::Response response = follow(reached, {}, append, shown, stop);
        if (response.status == 200 && response.failure.empty()) {
            const std::string link = nextLink(response.header("link"));
            address = link.empty() ? Address() : next(reached, http::resolved(reached.url, link), shown);
            return parseJson(text);
        }
        const std::string cause = causeOf(response, reached);
        if (!http::mayPass(response))
            throw HubError(shown, cause);
        if (isFirstContact && response.status == 0)
            reconnections.wait(response, cause + " (HF_HUB_OFFLINE=1 reads only the cache)");
        else
            retries.wait(response, cause);
    }
}

std::string HubClient::findCommit(const std::stop_token &stop) const
{
    Address address{apiUrl("revision/" + percentEncoded(m_name.revision, true) + "?expand=sha")};
    std::string commit;
    try {
        commit = getPage(address, true, stop).at("sha").asText();
    } catch (const Error &) {
        // Its text could quote the answer, and that the token.
        commit.clear();
    }
    if (!isHash(commit, 40))
        throw HubError(m_name.shown(), "the server's answer names no commit, so it is not a Hub's");
    return commit;
}

std::vector<HubEntry> HubClient::listFiles(const std::string &commit, const std::stop_token &stop) const
{
    std::vector<HubEntry> entries;
    std::set<std::string> pages;
    try {
        for (Address address{apiUrl("tree/" + commit + "?recursive=true&expand=false")};
             !address.url.empty();) {
            if (!pages.insert(address.url).second || pages.size() > mostPages)
                throw HubError(m_name.shown(), "the pages of its listing do not end");
            const Value page = getPage(address, false, stop);
            for (const Value &item : page.asList()) {
                if (item.at("type").asText() == "file")
                    entries.push_back(entryFrom(item));
            }
            if (entries.size() > mostEntries)
                throw HubError(m_name.shown(), "it holds more than 200,000 files; download the checkpoint");
        }
    } catch (const Error &) {
        throw HubError(m_name.shown(), "the server's answer is no listing of files");
    }
    return entries;
}

http::Response HubClient::getRange(const std::string &url, const std::string &range, const http::Sink &sink,
                                   Address &reached, const std::string &shown,
                                   const std::stop_token &stop) const
{
    std::unique_lock lock(m_mutex);
    const auto known = m_shortcuts.find(url);
    const bool isShort = known != m_shortcuts.end();
    const Shortcut taken = isShort ? known->second : Shortcut{{url}};
    lock.unlock();

    reached = taken.address;
    http::Response response = follow(reached, range, sink, shown, stop);
    // A signed address expires.
    const bool isRefused = isShort && !response.hasContent() && !http::mayPass(response);
    if (isRefused) {
        reached = {url};
        response = follow(reached, range, sink, shown, stop);
    }

    lock.lock();
    m_takesShortcuts = m_takesShortcuts && (!isRefused || taken.hasWorked);
    if (m_takesShortcuts && response.hasContent() && reached.url != url)
        m_shortcuts[url] = {reached, isShort && !isRefused};
    else
        m_shortcuts.erase(url);
    return response;
}

void HubClient::download(const std::string &commit, const HubEntry &file, std::int64_t offset,
                         std::span<char> out, const std::stop_token &stop) const
{
    const std::string shown = m_name.shown() + '/' + file.path;
    const std::string url = fmt::format("{}/{}{}/resolve/{}/{}", m_settings.endpoint,
                                        m_name.kind == "models" ? "" : m_name.kind + '/', m_name.repository,
                                        commit, percentEncoded(file.path));
    http::Retries retries(shown, stop);
    while (!out.empty()) {
        RangeSink sink(shown, file.size, offset, out);
        Address reached;
        const http::Response response =
            getRange(url, sink.range(), std::bind_front(&RangeSink::take, &sink), reached, shown, stop);
        offset += static_cast<std::int64_t>(sink.taken());
        out = out.subspan(sink.taken());
        if (sink.taken() > 0)
            retries.startOver();
        else if (response.hasContent() || http::mayPass(response))
            retries.wait(response, causeOf(response, reached));
        else
            throw HubError(shown, causeOf(response, reached));
    }
}

} // namespace tensorgraft
