#include "core/formats/orbax/leaf_names.h"

namespace tensorgraft::orbax {

std::string arrayFolder(const std::string &name)
{
    return name.empty() || name.ends_with('/') ? name : name + '/';
}

std::optional<std::vector<std::string>> stringPath(const std::string &name)
{
    std::vector<std::string> path(1);
    for (std::size_t at = 0; at < name.size(); ++at) {
        if (name[at] == '/')
            path.emplace_back();
        else if (name[at] != '~')
            path.back() += name[at];
        else if (at + 1 < name.size() && (name[at + 1] == '0' || name[at + 1] == '1'))
            path.back() += name[++at] == '0' ? '~' : '/';
        else
            return std::nullopt;
    }
    return path;
}

} // namespace tensorgraft::orbax
