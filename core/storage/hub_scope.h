#pragma once

#include <memory>
#include <stop_token>
#include <vector>

namespace tensorgraft {

class Snapshot;

/// Around a piece of work on one thread. Its commits stay pinned until the outermost scope ends, and `stop`
/// ends the requests that are made without a Context, as those for listings and headers are.
class HubScope {
public:
    explicit HubScope(std::stop_token stop);
    HubScope(const HubScope &) = delete;
    HubScope &operator=(const HubScope &) = delete;
    ~HubScope();

    /// That of this thread's innermost scope that has one.
    static std::stop_token stopToken();
    static void hold(const std::shared_ptr<const Snapshot> &snapshot);

private:
    HubScope *m_outer;
    std::stop_token m_stop;
    std::vector<std::shared_ptr<const Snapshot>> m_held;
};

} // namespace tensorgraft
