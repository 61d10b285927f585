#include "core/base/text.h"
#include "core/formats/flax/flax.h"
#include "core/formats/format.h"
#include "core/formats/safetensors/safetensors.h"
#include "core/formats/shapes/shapes.h"

namespace tensorgraft {

const std::vector<Format> &allFormats()
{
    static const std::vector<Format> formats = {
        safetensorsFormat(),
        shapesFormat(),
        flaxFormat(),
    };
    return formats;
}

const Format &formatForOutput(const std::string &path)
{
    std::vector<std::string> known;
    for (const Format &format : allFormats()) {
        for (const std::string_view extension : format.extensions) {
            if (lowerCase(path).ends_with(extension))
                return format;
            known.emplace_back(extension);
        }
    }
    throw FileError(path, "its extension names no format that can be written; use " + joinText(known, ", ") +
                              ", or end it with / for a Hugging Face folder");
}

} // namespace tensorgraft
