#pragma once

#include <string>

namespace tensorgraft {

/// What the environment says, as huggingface_hub reads it.
struct HubSettings {
    /// Without a slash at its end.
    std::string endpoint;
    /// Empty for none. It must get into no message.
    std::string token;
    std::string cacheFolder;
    bool isOffline = false;
    /// For connecting, and for a transfer that stands still.
    long timeoutSeconds = 10;

    static HubSettings fromEnvironment();
};

/// The first that is set and not empty; otherwise `fallback`.
std::string environmentValue(std::initializer_list<const char *> names, const std::string &fallback = {});

} // namespace tensorgraft
