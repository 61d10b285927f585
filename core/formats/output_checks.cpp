#include "core/formats/output_checks.h"

#include "core/base/text.h"

#include <fmt/core.h>

namespace tensorgraft {

void warnAbout(Diagnostics &diagnostics, std::string kind, std::string_view what,
               const std::vector<std::string> &keys)
{
    if (!keys.empty()) {
        diagnostics.push_back(
            {Diagnostic::Severity::Warning, std::move(kind), fmt::format("{}: {}", what, listSome(keys, 8))});
    }
}

Diagnostic unsupportedDType(const std::string &key, DType dtype, std::string_view format)
{
    return {Diagnostic::Severity::Problem, "unsupported",
            fmt::format("{} is {}, which {} cannot hold", key, dtypeName(dtype), format), key};
}

Diagnostics checkTensorsOnly(const Checkpoint &output, std::string_view format,
                             bool (*keepsOpaque)(const Node &node))
{
    std::vector<std::string> leftOut;
    std::vector<std::string> untied;
    std::vector<std::string> decoded;
    std::unordered_map<const Tensor *, const Item *> firstUses;
    for (const Item &item : output.items()) {
        if (!item.isTensor() || item.tensor()->dtype() == DType::Opaque) {
            if (!item.isTensor() || !keepsOpaque || !keepsOpaque(*item.node))
                leftOut.push_back(item.key);
            continue;
        }
        if (const auto [first, isNew] = firstUses.emplace(item.tensor().get(), &item); !isNew)
            untied.push_back(fmt::format("{} (tied to {})", item.key, first->second->key));
        if (const std::string storedAs = item.tensor()->storedAs(); !storedAs.empty())
            decoded.push_back(fmt::format("{} ({})", item.key, storedAs));
    }
    Diagnostics diagnostics;
    warnAbout(diagnostics, "left_out",
              fmt::format("{} holds only tensors of numbers, so these are left out", format), leftOut);
    warnAbout(diagnostics, "untied",
              fmt::format("{} cannot tie tensors, so these are written as copies", format), untied);
    warnAboutDecoded(diagnostics, decoded);
    return diagnostics;
}

void warnAboutDecoded(Diagnostics &diagnostics, const std::vector<std::string> &keys)
{
    warnAbout(diagnostics, "changed", "these are decoded, and written as ordinary dense tensors", keys);
}

} // namespace tensorgraft
