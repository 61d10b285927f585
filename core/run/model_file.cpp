#include "core/run/model_file.h"

#include "core/base/text.h"
#include "core/compute/compute.h"
#include "core/io/file.h"
#include "core/recipe/recipe_reader.h"
#include "core/run/export/open_model.h"
#include "core/run/key_patterns.h"
#include "core/storage/hub_name.h"

#include <fmt/core.h>

#include <filesystem>

namespace tensorgraft {
namespace {

constexpr std::int64_t maxModelFileBytes = 1 << 20;
constexpr int modelFormatVersion = 1;

void checkVersion(const RecipeReader &reader, const YamlNode &document)
{
    const YamlNode *version = document.find("tensorgraft_model");
    if (!version) {
        reader.fail(1, fmt::format("a model file starts with `tensorgraft_model: {}`{}", modelFormatVersion,
                                   document.find("tensorgraft")
                                       ? ", and this looks like a recipe"
                                       : ", and has `script`, and may have `weights` and `device`"));
    }
    if (plainScalarValue(version->text) != Value(modelFormatVersion)) {
        reader.fail(version->line, fmt::format("this program reads model files of version {}, not {}",
                                               modelFormatVersion, describe(version->toValue())));
    }
}

} // namespace

void ModelSpec::overrideWeights(const std::string &path)
{
    if (path.empty())
        return;
    weights = path;
    root.clear();
}

void ModelSpec::overrideDevice(const std::string &name)
{
    if (name.empty())
        return;
    device = name;
    deviceChosenAt.clear();
}

int ModelSpec::gpu() const
{
    try {
        return compute::gpuFor(device);
    } catch (const Error &error) {
        if (deviceChosenAt.empty() || !device.starts_with("cuda"))
            throw;
        throw FileError(deviceChosenAt, std::string(error.what()) + "; choosing the device cpu overrides it");
    }
}

bool namesModelFile(const std::string &path)
{
    const std::string name = lowerCase(path);
    return name.ends_with(".yaml") || name.ends_with(".yml");
}

ModelSpec readModelSpec(const std::string &path)
{
    if (!namesModelFile(path))
        return {.script = path};
    const YamlNode document = parseYaml(normaliseText(readSmallFile(path, maxModelFileBytes), path), path);
    const RecipeReader reader(path);
    checkVersion(reader, document);
    reader.requireFields(document, "a model file",
                         {"tensorgraft_model", "script", "weights", "root", "keep", "device"});
    const auto textOf = [&](std::string_view field) {
        const YamlNode *node = document.find(field);
        if (node && reader.text(node).empty())
            reader.fail(node->nameLine, fmt::format("'{}' is empty", field));
        return reader.text(node);
    };
    const auto pathOf = [&](std::string_view field) {
        const std::string text = textOf(field);
        return text.empty() || isHubPath(text) ? text
                                               : (std::filesystem::path(path).parent_path() / text).string();
    };

    ModelSpec spec{.script = pathOf("script"), .weights = pathOf("weights"), .root = textOf("root")};
    if (spec.script.empty())
        reader.fail(1, "a model file names its model with `script`");
    // A library's name for a model, as in timm:resnet18, is no path.
    if (const std::string text = textOf("script");
        text.find(':') < text.find_first_of("./") && !FileStamp::of(spec.script) && namesModel(text))
        spec.script = text;
    if (!FileStamp::of(spec.script) && !namesModel(spec.script))
        reader.fail(document.find("script")->line, fmt::format("there is no file {}", spec.script));
    if (!spec.root.empty() && spec.weights.empty())
        reader.fail(document.find("root")->line, "'root' is that of 'weights', and there are none");
    if (const YamlNode *keep = document.find("keep")) {
        spec.keep = reader.texts(keep);
        reader.at(keep->line, [&] { checkKeyPatterns(spec.keep); });
    }
    if (const YamlNode *device = document.find("device")) {
        spec.device = textOf("device");
        spec.deviceChosenAt = fmt::format("{}:{}", path, device->line);
        reader.at(device->line, [&] { compute::checkDeviceName(spec.device); });
    }
    return spec;
}

} // namespace tensorgraft
