#pragma once

#include "core/compute/module.h"
#include "core/io/channel.h"

// A guest's arithmetic is done in a helper process, so that our LibTorch never meets its host's.
namespace tensorgraft::compute {

constexpr std::string_view remoteService = "compute";

/// As those of Module. The first call starts the helper.
std::string whyUnusableRemotely(int gpu);
void runRemotely(const Task &task, int gpu, std::byte *out, const std::stop_token &stop);

/// Around a guest's work. The helper ends with the last of these, and gives back its memory and the GPU.
class RemoteScope {
public:
    RemoteScope();
    RemoteScope(const RemoteScope &) = delete;
    RemoteScope &operator=(const RemoteScope &) = delete;
    ~RemoteScope();
};

/// In the helper: answers until the channels end.
void serveRemotely(const std::vector<Channel> &channels);

} // namespace tensorgraft::compute
