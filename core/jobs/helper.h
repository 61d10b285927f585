#pragma once

#include "core/io/channel.h"
#include "core/jobs/call.h"

namespace tensorgraft::jobs {

/// Has a helper process (core/io/helper_process.h) run the call. On a request to stop, waits for it to clear
/// up, as the command line does on Ctrl-C.
CallResult runInHelper(const Call &call, const Context &context);

/// All that a helper process does.
void serveGuest(std::string_view service, const std::vector<Channel> &channels, const std::stop_token &stop);

} // namespace tensorgraft::jobs
