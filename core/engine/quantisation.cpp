#include "core/engine/quantisation.h"

#include "core/base/text.h"
#include "core/engine/conversion.h"
#include "core/formats/format.h"
#include "core/quantize/gguf_mix.h"

#include <fmt/core.h>

namespace tensorgraft {

bool namesFloat8(const std::string &quantize)
{
    return lowerCase(quantize) == "fp8";
}

void checkQuantisationSuits(const Conversion &conversion)
{
    const OutputRequest &request = conversion.request;
    if (request.quantize.empty())
        return;
    if (namesFloat8(request.quantize)) {
        if (!conversion.isFolder())
            throw FileError(request.path,
                            "--quantize fp8 writes a model's folder, whose config describes the "
                            "weights; end the output with / and give no --format");
        return;
    }
    const std::vector<std::string> mixes = ggufMixNames();
    if (std::ranges::count(mixes, lowerCase(request.quantize)) == 0)
        throw Error(fmt::format("--quantize has no type '{}'; GGUF takes {}, and a folder fp8",
                                printable(request.quantize), joinText(mixes, ", ")));
    if (conversion.format->name != "gguf")
        throw FileError(
            request.path,
            fmt::format("only GGUF holds {}; end the output with .gguf, or choose fp8 for a folder",
                        request.quantize));
}

} // namespace tensorgraft
