#include "core/storage/hub_scope.h"

#include <algorithm>

namespace tensorgraft {
namespace {

thread_local HubScope *innermost = nullptr;

} // namespace

HubScope::HubScope(std::stop_token stop)
    : m_outer(innermost), m_stop(stop.stop_possible() ? std::move(stop) : stopToken())
{
    innermost = this;
}

HubScope::~HubScope()
{
    innermost = m_outer;
}

std::stop_token HubScope::stopToken()
{
    return innermost ? innermost->m_stop : std::stop_token();
}

void HubScope::hold(const std::shared_ptr<const Snapshot> &snapshot)
{
    HubScope *scope = innermost;
    while (scope && scope->m_outer)
        scope = scope->m_outer;
    if (scope && std::ranges::count(scope->m_held, snapshot) == 0)
        scope->m_held.push_back(snapshot);
}

} // namespace tensorgraft
