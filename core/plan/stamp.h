#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/recipe/recipe.h"

namespace tensorgraft {

/// What an output's metadata says about the run that made it. It does not depend on any path, so that
/// moving a recipe or a source changes no output.
struct Stamp {
    std::string recipeName;
    std::string recipeHash;
    /// Those that were set over the recipe's defaults.
    Value::Map params;
    bool hadTarget = false;
    /// Of the source tensors that reached the output: lets a reversal check what it restores.
    std::string sourceDigest;
    /// Of the sources after the first; empty when there were none, or the stamp does not say.
    std::string furtherDigest;
    /// How many source tensors reached no output, derived buffers aside, if the stamp says.
    std::optional<std::int64_t> leftOut;

    bool isOf(const Recipe &recipe) const;
};

/// What a stamp calls the recipe.
std::string stampedName(const Recipe &recipe);

std::optional<Stamp> readStamp(const Metadata &metadata);
/// An empty stamp removes the one that is there.
void writeStamp(Metadata &metadata, const std::optional<Stamp> &stamp);

/// Their order does not count, nor does a repeated key.
std::string digestOfShapes(std::vector<std::pair<std::string_view, const Tensor *>> tensors,
                           const Context &context);
/// Of their keys, shapes and a sample of their values, since two adapters for one model differ in nothing
/// else.
std::string digestOfSample(const std::vector<CheckpointPtr> &checkpoints, const Context &context);

/// Text stays as it is, null removes the entry, and other values become JSON.
void setMetadata(Metadata &metadata, std::string_view name, const Value &value);

} // namespace tensorgraft
