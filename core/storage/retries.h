#pragma once

#include "core/storage/http.h"

namespace tensorgraft::http {

/// A broken transfer, or a status that says to come back later.
bool mayPass(const Response &response);

/// Who hears, on any thread, of a wait that is long enough to be taken for a hang.
void setWaitListener(void (*listener)(const std::string &message));

/// The waits between the tries of one request.
class Retries {
public:
    /// Errors name `path`.
    Retries(std::string path, std::stop_token stop, int most = 5);

    /// As long as the response asks for, or else twice as long as the last time. Throws HubError with `cause`
    /// when the tries are used up or the wait is over the limit, and Cancelled.
    void wait(const Response &response, const std::string &cause);
    /// After a try that brought something.
    void startOver() { m_made = 0; }

private:
    std::string m_path;
    std::stop_token m_stop;
    int m_most;
    int m_made = 0;
};

} // namespace tensorgraft::http
