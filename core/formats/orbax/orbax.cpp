// The folder of a step holds items, each a tree or a JSON file. A step or a tree may be opened.
#include "core/formats/orbax/orbax.h"

#include "core/base/json.h"
#include "core/formats/flax/flax.h"
#include "core/formats/flax/serialization.h"
#include "core/formats/orbax/pytree.h"

#include <algorithm>
#include <filesystem>

namespace tensorgraft {
namespace {

using namespace orbax;

/// `prefix` is empty, or a subfolder with its slash.
bool isTree(const Folder &folder, const std::string &prefix)
{
    if (folder.hasFile(prefix + treeMetadataFile))
        return true;
    // TensorFlow has a text file of this name.
    if (!folder.hasFile(prefix + msgpackFile))
        return false;
    const FilePtr file = folder.open(prefix + msgpackFile);
    return flaxFormat().recognises({.head = file->readText(0, std::min<std::int64_t>(file->size(), 4096))});
}

/// None unless the folder is a step.
std::vector<std::string> itemsOf(const Folder &folder)
{
    if (!folder.hasFile("_CHECKPOINT_METADATA"))
        return {};
    std::vector<std::string> names = folder.list();
    std::erase_if(names, [&](const std::string &name) { return !folder.hasFolder(name); });
    return names;
}

bool recognises(const Input &input)
{
    const Folder &folder = *input.folder;
    const auto holdsTree = [&](const std::string &item) { return isTree(folder, item + '/'); };
    try {
        if (input.isFolder())
            return isTree(folder, {}) || std::ranges::any_of(itemsOf(folder), holdsTree);
        return flaxFormat().recognises(input) && refersToArrays(*flax::readTree(input.bytes, input.context));
    } catch (const Error &) {
        return false;
    }
}

void addJsonItem(const Store &files, const std::string &item, Metadata &metadata)
{
    for (const char *name : {"metadata", "data.json"}) {
        const ByteSourcePtr bytes = files(name);
        if (bytes && bytes->size() > 0 && bytes->readText(0, 1) == "{")
            metadata.emplace_back(item, toJson(readJson(*bytes, item + '/' + name)));
    }
}

/// The only tree of a step is the whole checkpoint; several are put under their names.
Contents readStep(const Input &input)
{
    Contents whole{.format = "orbax", .orderHasMeaning = false};
    std::vector<Child> trees;
    std::vector<std::vector<Finding>> findings;
    for (const std::string &item : itemsOf(*input.folder)) {
        const Store files = folderStore(input.folder, item + '/');
        if (!isTree(*input.folder, item + '/')) {
            addJsonItem(files, item, whole.metadata);
            continue;
        }
        Contents contents = readPytree(files, input.context);
        trees.push_back({{item}, contents.tree});
        findings.push_back(std::move(contents.findings));
    }
    for (std::size_t i = 0; i < trees.size(); ++i) {
        for (Finding &finding : findings[i]) {
            for (std::string &key : finding.keys)
                key.insert(0, trees.size() == 1 ? "" : trees[i].name.text + '/');
            whole.findings.push_back(std::move(finding));
        }
    }
    whole.tree = trees.size() == 1 ? trees[0].node : mapNode(trees);
    return whole;
}

Contents read(const Input &input)
{
    const Store files = folderStore(input.folder, {});
    if (input.isFolder())
        return isTree(*input.folder, {}) ? readPytree(files, input.context) : readStep(input);
    return withArrays(flax::readTree(input.bytes, input.context), files,
                      std::filesystem::path(input.path).filename(), input.context);
}

} // namespace

Format orbaxFormat()
{
    return {.name = "orbax", .recognises = recognises, .read = read};
}

} // namespace tensorgraft
