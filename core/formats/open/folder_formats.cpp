#include "core/base/text.h"
#include "core/formats/distributed/writer.h"
#include "core/formats/orbax/writer.h"

#include <fmt/core.h>

namespace tensorgraft {

const std::vector<FolderFormat> &allFolderFormats()
{
    static const std::vector<FolderFormat> formats = {orbaxWriter(), distributedWriter()};
    return formats;
}

const FolderFormat &folderFormatNamed(std::string_view name)
{
    std::vector<std::string> names;
    for (const FolderFormat &one : allFolderFormats()) {
        if (one.format.name == name)
            return one;
        names.emplace_back(one.format.name);
    }
    throw Error(fmt::format("--format takes {}, not '{}'; the output's extension picks any other format",
                            joinText(names, " or "), printable(name)));
}

} // namespace tensorgraft
