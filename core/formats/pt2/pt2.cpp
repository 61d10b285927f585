#include "core/formats/pt2/pt2.h"

#include "core/formats/pt2/package.h"
#include <algorithm>

namespace tensorgraft::pt2 {
namespace {

bool recognises(const Input &input)
{
    if (!ZipArchive::recognises(input.head))
        return false;
    const std::string_view first = ZipArchive::firstName(input.head);
    if (first.ends_with("/data.pkl") || first.ends_with(".npy"))
        return false;
    try {
        return Package::isOne(ZipArchive(input.bytes));
    } catch (const Error &) {
        return first.find("/data/weights/") != std::string_view::npos;
    }
}

Contents read(const Input &input)
{
    const Package package(input.bytes);
    const std::vector<std::string> &models = package.models();
    Contents contents = package.weights(models.front());
    if (models.size() > 1) {
        std::vector<Child> children = {{{models.front()}, contents.tree}};
        for (std::size_t i = 1; i < models.size(); ++i) {
            const Contents other = package.weights(models[i]);
            children.push_back({{models[i]}, other.tree});
            std::ranges::copy(other.findings, std::back_inserter(contents.findings));
        }
        contents.tree = mapNode(std::move(children));
        for (Finding &finding : contents.findings)
            finding.keys.clear();
    }
    contents.format = formatName;
    package.zip().addProblemsTo(contents);
    return contents;
}

} // namespace

Format archiveFormat()
{
    return {.name = formatName, .recognises = recognises, .read = read};
}

} // namespace tensorgraft::pt2
