#pragma once

#include "core/jobs/convert.h"

// What the `lora` commands share: each writes a recipe, and converts with it.
namespace tensorgraft::jobs {

struct LoraOutput {
    OutputRequest output;
    std::optional<DType> dtype;
    bool dryRun = false;
    std::vector<std::string> allow;
    /// Where to save the recipe; empty for nowhere.
    std::string recipeOutput;
};

/// From those of outputRequestFrom(), --dtype, --dry-run, --allow and --save-recipe.
LoraOutput loraOutputFrom(const Options &options);

/// Ends the path with a slash. Throws FileError for the name of a checkpoint's file.
void requirePeftFolder(OutputRequest &output);

/// A rule that takes exactly these keys.
Rule ruleFor(const std::vector<std::string> &from, const std::vector<std::string> &to,
             std::vector<OpStep> ops = {});
/// Plain data, as a setting that stands for exactly that.
Setting literalSetting(std::string name, const Value &value);

/// `found` came up while the recipe was written. Its problems stay in the recipe's text, as a doubt.
ConvertResult convertWith(Recipe recipe, std::vector<PlanSource> sources, const Diagnostics &found,
                          const LoraOutput &how, const Context &context, InputFiles alsoRead = {});

} // namespace tensorgraft::jobs
