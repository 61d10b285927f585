#pragma once

#include "core/io/descriptor.h"

#include <stop_token>
#include <vector>

// Flushing or freeing a large file can hold a thread in the kernel for seconds, and a process cannot end
// before its threads do. So that Cancel is prompt, a short-lived child process waits in our place. A guest's
// host lives on after a Cancel, so there a thread does.
namespace tensorgraft {

/// As fsync(), errno included. Throws Cancelled as soon as a stop is requested.
int syncAside(const Descriptor &file, const std::stop_token &stop);

/// Closes deleted files without waiting for their space to be freed.
void closeAside(std::vector<Descriptor> files);

} // namespace tensorgraft
