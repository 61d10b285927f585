#include "core/model/encodings/descriptions.h"

#include "core/base/text.h"

#include <fmt/core.h>

namespace tensorgraft {

void checkDescriptionsAreKept(const std::vector<std::shared_ptr<const Composite>> &written,
                              const Format &format, Diagnostics &diagnostics)
{
    for (const bool inMetadata : {true, false}) {
        if (inMetadata ? format.holdsMetadata : format.name == "pytorch")
            continue;
        std::vector<std::string> keys;
        for (const auto &composite : written) {
            if (inMetadata ? !composite->metadata.empty() : composite->settings.find("pickled") != nullptr)
                keys.push_back(composite->key);
        }
        if (keys.empty())
            continue;
        diagnostics.push_back(
            {Diagnostic::Severity::Problem, "part",
             fmt::format(
                 "{} would lose the {} that says how to read the parts: {}; write {}, or decode with --dtype",
                 counted(std::ssize(keys), "quantised weight"), inMetadata ? "metadata" : "pickled class",
                 listSome(keys), inMetadata ? "safetensors" : "a PyTorch file")});
    }
}

} // namespace tensorgraft
