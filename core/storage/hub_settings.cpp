#include "core/storage/hub_settings.h"

#include "core/base/text.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

namespace tensorgraft {
namespace {

bool isSwitchedOn(std::initializer_list<const char *> names)
{
    const std::string value = lowerCase(environmentValue(names));
    return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string pathFrom(std::initializer_list<const char *> names, const std::string &fallback)
{
    const std::string path = environmentValue(names, fallback);
    return path.starts_with("~/") ? environmentValue({"HOME"}) + path.substr(1) : path;
}

/// A line break would start another header.
std::string cleaned(std::string token)
{
    std::erase_if(token, [](unsigned char c) { return c < ' '; });
    return std::string(trimmed(token));
}

std::string findToken(const std::string &home)
{
    if (isSwitchedOn({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))
        return {};
    if (std::string given = cleaned(environmentValue({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})); !given.empty())
        return given;
    std::ifstream file(pathFrom({"HF_TOKEN_PATH"}, home + "/token"));
    std::string stored(16 << 10, '\0');
    file.read(stored.data(), std::ssize(stored));
    stored.resize(file.gcount());
    return cleaned(std::move(stored));
}

} // namespace

std::string environmentValue(std::initializer_list<const char *> names, const std::string &fallback)
{
    for (const char *name : names) {
        if (const char *value = std::getenv(name); value && *value)
            return value;
    }
    return fallback;
}

HubSettings HubSettings::fromEnvironment()
{
    const std::string home = pathFrom({"HF_HOME"}, pathFrom({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
    HubSettings settings{.endpoint = environmentValue({"HF_ENDPOINT"}, "https://huggingface.co"),
                         .token = findToken(home),
                         .cacheFolder = pathFrom({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home + "/hub"),
                         .isOffline = isSwitchedOn({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})};
    settings.endpoint.erase(settings.endpoint.find_last_not_of('/') + 1);
    if (const std::int64_t seconds = parseInteger(environmentValue({"HF_HUB_DOWNLOAD_TIMEOUT"})).value_or(0);
        seconds > 0)
        settings.timeoutSeconds = std::min<std::int64_t>(seconds, 86'400);
    return settings;
}

} // namespace tensorgraft
