#pragma once

#include "core/jobs/save_in_place.h"

// A save that is killed leaves a hidden folder as large as its files, which may even be links into it. So
// each is marked on disk until nothing of it is left. Both functions are for a worker.
namespace tensorgraft {

/// `prepared` is the result of the dry run.
jobs::SaveInPlaceResult runMarked(const jobs::SaveInPlaceRequest &request,
                                  const jobs::SaveInPlaceResult &prepared, const Context &context);
void tidyAfterMarkedSaves();

} // namespace tensorgraft
