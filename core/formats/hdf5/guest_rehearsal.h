#pragma once

#include "core/formats/hdf5/rehearsal.h"
#include "core/io/channel.h"

namespace tensorgraft::hdf5 {

constexpr std::string_view rehearsalService = "hdf5";

/// For a file that is a plain range of one on disk. Throws DamagedFile.
void rehearseInHelper(const ByteSource &file, Rehearsed what, const Context &context);
/// The helper's side.
void serveRehearsal(const Channel &channel);

} // namespace tensorgraft::hdf5
