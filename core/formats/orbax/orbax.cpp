// A manager's folder holds steps, a step holds items, and an item is a tree or a JSON file.
// Any of the three may be opened.
#include "core/formats/orbax/orbax.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/flax/flax.h"
#include "core/formats/flax/msgpack.h"
#include "core/formats/orbax/pytree.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

namespace tensorgraft {
namespace {

using namespace orbax;

// Each `prefix` is empty, or a subfolder with its slash.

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

/// None where the folder also holds files that Orbax would not have put there.
std::vector<std::string> subfolders(const Folder &folder, const std::string &prefix)
{
    const bool isStep = folder.hasFile(prefix + "_CHECKPOINT_METADATA");
    std::vector<std::string> names;
    for (const std::string &name : folder.list(prefix + '.')) {
        if (folder.hasFolder(prefix + name))
            names.push_back(name);
        else if (!isStep && !name.starts_with('.') && !name.starts_with('_') && name != "commit_success.txt")
            return {};
    }
    return names;
}

std::vector<std::string> treesIn(const Folder &folder, const std::string &prefix)
{
    std::vector<std::string> names = subfolders(folder, prefix);
    std::erase_if(names, [&](const std::string &name) { return !isTree(folder, prefix + name + '/'); });
    return names;
}

std::vector<std::string> stepsIn(const Folder &folder)
{
    std::vector<std::string> names = subfolders(folder, {});
    if (folder.hasFile("_CHECKPOINT_METADATA"))
        return {};
    std::erase_if(names, [&](const std::string &name) {
        const bool isNumbered = name.back() >= '0' && name.back() <= '9';
        return !isNumbered || (!isTree(folder, name + '/') && treesIn(folder, name + '/').empty());
    });
    return names;
}

bool recognises(const Input &input)
{
    const Folder &folder = *input.folder;
    try {
        if (input.isFolder())
            return isTree(folder, {}) || !treesIn(folder, {}).empty() || !stepsIn(folder).empty();
        return flaxFormat().recognises(input) && refersToArrays(*flax::readTree(input.bytes, input.context));
    } catch (const Error &) {
        return false;
    }
}

void addJsonItems(const Input &input, const std::string &step, Metadata &metadata)
{
    const Store files = folderStore(input.folder, step);
    for (const std::string &item : subfolders(*input.folder, step)) {
        for (const char *name : {"/metadata", "/data.json"}) {
            if (const ByteSourcePtr bytes = files(item + name);
                bytes && bytes->size() > 0 && bytes->readText(0, 1) == "{")
                metadata.emplace_back(item, toJson(readJson(*bytes, item + name)));
        }
    }
}

/// The only tree of a step is the whole checkpoint; several are put under their names.
Contents readStep(const Input &input, const std::string &step)
{
    if (isTree(*input.folder, step))
        return readPytree(folderStore(input.folder, step), input.context);
    Contents whole{.format = "orbax", .orderHasMeaning = false};
    std::vector<Child> trees;
    for (const std::string &name : treesIn(*input.folder, step)) {
        Contents item = readPytree(folderStore(input.folder, step + name + '/'), input.context);
        trees.push_back({{name}, item.tree});
        whole.format = item.format;
        std::ranges::move(item.warnings, std::back_inserter(whole.warnings));
    }
    whole.tree = trees.size() == 1 ? trees[0].node : mapNode(trees);
    addJsonItems(input, step, whole.metadata);
    return whole;
}

Contents read(const Input &input)
{
    if (!input.isFolder()) {
        return withArrays(flax::readTree(input.bytes, input.context), folderStore(input.folder, {}),
                          std::filesystem::path(input.path).filename(), input.context);
    }
    const std::vector<std::string> steps =
        isTree(*input.folder, {}) ? std::vector<std::string>() : stepsIn(*input.folder);
    if (steps.size() > 1)
        throw Error(fmt::format("it holds several checkpoints; open one of them: {}",
                                printable(listSome(steps, 20))));
    return readStep(input, steps.empty() ? "" : steps[0] + '/');
}

} // namespace

Format orbaxFormat()
{
    return {.name = "orbax", .recognises = recognises, .read = read};
}

} // namespace tensorgraft
