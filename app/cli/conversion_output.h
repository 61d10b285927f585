#pragma once

#include "core/jobs/convert.h"

// The text of every command that ends in a conversion.
namespace tensorgraft::cli {

/// For --dry-run: each tensor, and how it is made.
void printPlan(const jobs::ConvertResult &result);
/// For --dry-run of a command that writes its own recipe: nothing but that, so that it can be piped.
void printRecipe(const jobs::ConvertResult &result);
/// What was written or would be, or that problems stopped it.
void printOutcome(const jobs::ConvertResult &result);

} // namespace tensorgraft::cli
