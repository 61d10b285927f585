#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// What a file is, when it plainly stands where a checkpoint should be: empty, a Git LFS pointer, a web page.
std::optional<std::string> failedDownload(std::string_view head);

/// The most that can be said of a file that no format recognises.
std::string whyUnreadable(const Input &input);

} // namespace tensorgraft
