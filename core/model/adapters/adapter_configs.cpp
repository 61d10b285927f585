#include "core/model/adapters/adapter_configs.h"

#include "core/base/json.h"
#include "core/formats/open/libraries.h"
#include "core/io/folder.h"
#include "core/model/adapters/adapter_keys.h"

namespace tensorgraft {
namespace {

constexpr std::string_view configName = "adapter_config.json";

/// Text says why it cannot be read, which must not keep the adapter from being copied.
Value parsed(const std::function<std::string()> &read)
{
    try {
        return parseJson(read());
    } catch (const Error &error) {
        return error.what();
    }
}

} // namespace

bool isSavedAdapter(const Checkpoint &checkpoint)
{
    const FolderPtr &folder = checkpoint.folder();
    return folder && folder->hasFile(configName) &&
           std::ranges::any_of(folder->openedFiles(), [](const FileStamp &file) {
               return std::string_view(file.path)
                   .substr(file.path.rfind('/') + 1)
                   .starts_with("adapter_model");
           });
}

AdapterConfigs::AdapterConfigs(const Checkpoint &checkpoint, const ModelFolder &folder) : m_folder(folder)
{
    for (const auto &entry : checkpoint.contents().metadata) {
        if (entry.first == configMetadataName)
            addMetadata(parsed([&] { return entry.second; }));
    }
    for (const Component &component : folder.components) {
        if (component.library == "peft")
            m_files.try_emplace(component.prefix, component.config, component.configName);
    }
    const FolderPtr &files = checkpoint.folder();
    if (!m_files.contains("") && files && files->hasFile(configName)) {
        Value fields = parsed([&] { return readSmallFile(files->resolve(configName), maxConfigBytes); });
        // Other libraries have a file of this name too.
        if (!fields.isMap() || fields.find("peft_type"))
            m_files.try_emplace("", std::move(fields), std::string(configName));
    }
}

void AdapterConfigs::addMetadata(const Value &all)
{
    if (!all.isMap()) {
        m_metadata.try_emplace("", all, std::string(configMetadataName));
        return;
    }
    // A pipeline starts each field with its network: `unet.lora_alpha`.
    std::map<std::string, Value::Map> byPrefix;
    for (const auto &[name, value] : all.asMap()) {
        const std::size_t start = name.find('.') + 1;
        byPrefix[name.substr(0, start)].push_back({name.substr(start), value});
    }
    for (auto &[prefix, fields] : byPrefix)
        m_metadata.try_emplace(prefix, std::move(fields), std::string(configMetadataName));
}

AdapterConfigs::Found AdapterConfigs::of(std::string_view key) const
{
    const std::string name(modelNameOf(key).whole);
    const std::string_view local = key.substr(key.rfind('/') + 1);
    for (const std::string_view prefix : {local.substr(0, local.find('.') + 1), std::string_view()}) {
        if (const auto found = m_metadata.find(prefix); found != m_metadata.end())
            return {&found->second, name.substr(name.starts_with(prefix) ? prefix.size() : 0), true};
    }
    const Component *component = m_folder.componentOf(key);
    const auto found = m_files.find(component && component->library == "peft" ? component->prefix : "");
    return {found == m_files.end() ? nullptr : &found->second, name};
}

} // namespace tensorgraft
