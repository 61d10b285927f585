#include "core/storage/http.h"

#include "core/base/error.h"
#include "core/base/installation.h"
#include "core/base/text.h"
#include "core/storage/hub_settings.h"

#include <curl/curl.h>

#include <condition_variable>
#include <ctime>
#include <memory>
#include <mutex>
#include <unistd.h>

namespace tensorgraft::http {
namespace {

constexpr std::size_t mostConnections = 32;
/// The text of an error or a redirect is read only so that the connection can be used again.
constexpr std::size_t mostDiscardedBytes = 64 << 10;

template <auto release>
struct Releasing {
    void operator()(auto *handle) const { release(handle); }
};
using Url = std::unique_ptr<CURLU, Releasing<curl_url_cleanup>>;

/// The multi handle holds the sockets, and can be woken.
struct Connection {
    std::unique_ptr<CURLM, Releasing<curl_multi_cleanup>> multi{curl_multi_init()};
    std::unique_ptr<CURL, Releasing<curl_easy_cleanup>> easy{curl_easy_init()};
    pid_t process = ::getpid();
};

class Pool {
public:
    /// Never destroyed, since a thread may still be reading when the program ends.
    static Pool &instance()
    {
        static Pool *const pool = new Pool;
        return *pool;
    }

    Connection *take(const std::stop_token &stop)
    {
        std::unique_lock lock(m_mutex);
        if (!m_returned.wait(lock, stop, [&] { return m_lent < mostConnections; }))
            throw Cancelled();
        // After a fork, the sockets are the parent's, and even closing them would disturb it.
        std::erase_if(m_idle, [](const Connection *idle) { return idle->process != ::getpid(); });
        if (m_idle.empty()) {
            auto made = std::make_unique<Connection>();
            if (!made->multi || !made->easy)
                throw std::bad_alloc();
            m_idle.push_back(made.release());
        }
        Connection *connection = m_idle.back();
        m_idle.pop_back();
        ++m_lent;
        return connection;
    }

    static void giveBack(Connection *connection)
    {
        curl_multi_remove_handle(connection->multi.get(), connection->easy.get());
        curl_easy_reset(connection->easy.get());
        Pool &pool = instance();
        const std::scoped_lock lock(pool.m_mutex);
        pool.m_idle.push_back(connection);
        --pool.m_lent;
        pool.m_returned.notify_all();
    }

private:
    Pool()
    {
        curl_global_init(CURL_GLOBAL_DEFAULT);
        m_idle.reserve(mostConnections);
    }

    std::mutex m_mutex;
    std::condition_variable_any m_returned;
    std::vector<Connection *> m_idle;
    std::size_t m_lent = 0;
};

struct Transfer {
    const Sink &sink;
    Response response;
    std::size_t discarded = 0;
    bool isEnded = false;
    /// Nothing may be thrown through libcurl.
    std::exception_ptr thrown;

    bool takeHeader(std::string_view line)
    {
        // A proxy's answer, or an interim one, comes before the real one.
        if (line.starts_with("HTTP/"))
            response = {.status = parseInteger(line.substr(line.find(' ') + 1, 3)).value_or(0)};
        else if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
            std::string &value = response.headers[lowerCase(line.substr(0, colon))];
            value.append(value.empty() ? "" : ", ").append(trimmed(line.substr(colon + 1)));
        }
        return true;
    }

    bool takeBody(std::string_view piece)
    {
        discarded += response.hasContent() ? 0 : piece.size();
        isEnded = response.hasContent() ? !sink(response, piece) : discarded > mostDiscardedBytes;
        return !isEnded;
    }
};

template <bool (Transfer::*take)(std::string_view)>
std::size_t receive(char *bytes, std::size_t /*one*/, std::size_t length, void *own)
{
    Transfer &transfer = *static_cast<Transfer *>(own);
    try {
        return (transfer.*take)({bytes, length}) ? length : 0;
    } catch (...) {
        transfer.thrown = std::current_exception();
        return 0;
    }
}

void configure(CURL *easy, const Request &request, Transfer &transfer)
{
    curl_easy_setopt(easy, CURLOPT_URL, request.url.c_str());
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, ("tensorgraft/" + std::string(programVersion())).c_str());
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, 256L << 10);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, request.timeoutSeconds);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, request.timeoutSeconds);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, &receive<&Transfer::takeHeader>);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, &transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, &receive<&Transfer::takeBody>);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, &transfer);
    if (request.range.empty())
        curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "");
    else
        curl_easy_setopt(easy, CURLOPT_RANGE, request.range.c_str());
    if (!request.token.empty()) {
        curl_easy_setopt(easy, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(easy, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
    }
    // libcurl reads the proxy's variables by itself, but not these.
    if (const std::string file = environmentValue({"SSL_CERT_FILE", "CURL_CA_BUNDLE"}); !file.empty())
        curl_easy_setopt(easy, CURLOPT_CAINFO, file.c_str());
    if (const std::string folder = environmentValue({"SSL_CERT_DIR"}); !folder.empty())
        curl_easy_setopt(easy, CURLOPT_CAPATH, folder.c_str());
}

CURLcode perform(const Connection &connection, const std::stop_token &stop)
{
    CURLM *multi = connection.multi.get();
    const std::stop_callback wake(stop, [multi] { curl_multi_wakeup(multi); });
    CURLMcode state = curl_multi_add_handle(multi, connection.easy.get());
    for (int running = 1; state == CURLM_OK && running > 0;) {
        if (stop.stop_requested())
            throw Cancelled();
        state = curl_multi_perform(multi, &running);
        if (state == CURLM_OK && running > 0)
            state = curl_multi_poll(multi, nullptr, 0, 1000, nullptr);
    }
    int left = 0;
    const CURLMsg *message = curl_multi_info_read(multi, &left);
    return message ? message->data.result : CURLE_FAILED_INIT;
}

std::string partOf(const Url &url, CURLUPart part, unsigned flags = 0)
{
    char *text = nullptr;
    curl_url_get(url.get(), part, &text, flags);
    const std::unique_ptr<char, Releasing<curl_free>> owned(text);
    return text ? text : "";
}

bool setUrl(const Url &url, const std::string &text)
{
    return curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
}

} // namespace

std::string_view Response::header(std::string_view name) const
{
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
}

Response get(const Request &request, const Sink &sink, const std::stop_token &stop)
{
    Transfer transfer{sink};
    const std::unique_ptr<Connection, Releasing<Pool::giveBack>> connection(Pool::instance().take(stop));
    configure(connection->easy.get(), request, transfer);
    const CURLcode result = perform(*connection, stop);
    if (transfer.thrown)
        std::rethrow_exception(transfer.thrown);
    Response &response = transfer.response;
    if (result != CURLE_OK && !transfer.isEnded) {
        response.failure = curl_easy_strerror(result);
        response.isFailureLasting = result == CURLE_PEER_FAILED_VERIFICATION ||
                                    result == CURLE_SSL_CACERT_BADFILE || result == CURLE_URL_MALFORMAT ||
                                    result == CURLE_UNSUPPORTED_PROTOCOL;
    }
    if (char *location = nullptr;
        curl_easy_getinfo(connection->easy.get(), CURLINFO_REDIRECT_URL, &location) == CURLE_OK && location)
        response.location = location;
    return std::move(response);
}

std::string originOf(const std::string &url)
{
    const Url parsed(curl_url());
    const std::string scheme = setUrl(parsed, url) ? partOf(parsed, CURLUPART_SCHEME) : "";
    if (scheme != "http" && scheme != "https")
        return {};
    return scheme + "://" + lowerCase(partOf(parsed, CURLUPART_HOST)) + ':' +
           partOf(parsed, CURLUPART_PORT, CURLU_DEFAULT_PORT);
}

std::string resolved(const std::string &base, const std::string &link)
{
    const Url parsed(curl_url());
    return setUrl(parsed, base) && setUrl(parsed, link) ? partOf(parsed, CURLUPART_URL) : "";
}

std::int64_t secondsUntil(const std::string &date)
{
    return curl_getdate(date.c_str(), nullptr) - std::time(nullptr);
}

} // namespace tensorgraft::http
