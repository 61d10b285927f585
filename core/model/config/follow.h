#pragma once

#include "core/model/config/folder_texts.h"
#include "core/model/config/token_tables.h"
#include "core/model/folders/model_folder.h"

namespace tensorgraft::config {

/// One network on its way into a folder. Keys lack the component's prefix.
struct Change {
    Component component;
    Weights before;
    Weights after;
    /// Its share of `output.config`.
    Value::Map patch;
    /// False when the config is meant for the output's tensors, and says nothing of those before.
    bool describesBefore = true;
    NewTokens newTokens;
};

/// Mends the component's config, and the files beside it. A field follows when it agreed with the tensors
/// before, and those changed alike. What no field can describe is a problem.
void followTensors(Change change, FolderTexts &files, const Context &context);

} // namespace tensorgraft::config
