#pragma once

#include "core/engine/share_folder.h"
#include "core/jobs/convert.h"

namespace tensorgraft::jobs {

/// All that decides the bytes of a conversion, or whether it may be written. It holds no path, device or
/// inode, which differ between hosts. `opened` are the files of the plan's inputs; it reads a sample of their
/// values.
JobIdentity identityOf(const ConvertRequest &request, const Conversion &conversion, std::int64_t tasks,
                       const std::vector<FileStamp> &opened, const Context &context);

} // namespace tensorgraft::jobs
