#pragma once

#include "core/model/adapters/peft_config.h"

namespace tensorgraft {

/// The entry of a file's metadata in which diffusers keeps PEFT's configs.
constexpr std::string_view configMetadataName = "lora_adapter_metadata";

/// Whether its files are those of PEFT's `save_pretrained`. A base model may lie in the same folder.
bool isSavedAdapter(const Checkpoint &checkpoint);

/// The configs that may speak for a checkpoint's keys: in its metadata, of its folder, or beside its file.
class AdapterConfigs {
public:
    struct Found {
        /// May be null.
        const PeftConfig *config = nullptr;
        /// What its patterns see of the key.
        std::string name;
        bool isMetadata = false;
    };

    AdapterConfigs(const Checkpoint &checkpoint, const ModelFolder &folder);

    Found of(std::string_view key) const;

private:
    void addMetadata(const Value &all);

    const ModelFolder &m_folder;
    /// Each by what starts its keys.
    std::map<std::string, PeftConfig, std::less<>> m_metadata;
    std::map<std::string, PeftConfig, std::less<>> m_files;
};

} // namespace tensorgraft
