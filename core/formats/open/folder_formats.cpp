#include "core/base/text.h"
#include "core/formats/distributed/writer.h"
#include "core/formats/orbax/writer.h"

#include <fmt/core.h>

namespace tensorgraft {

const FolderFormat &folderFormatNamed(std::string_view name)
{
    static const std::vector<FolderFormat> formats = {orbaxWriter(), distributedWriter()};
    std::vector<std::string> names;
    for (const FolderFormat &one : formats) {
        if (one.format.name == name)
            return one;
        names.emplace_back(one.format.name);
    }
    throw Error(fmt::format("--format takes {}, not '{}'; the output's extension picks any other format",
                            joinText(names, " or "), printable(name)));
}

} // namespace tensorgraft
