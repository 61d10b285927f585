#pragma once

#include "core/formats/format.h"

namespace tensorgraft::hdf5 {

Diagnostics check(const Checkpoint &output);
/// The library writes the structure, and leaves room for the elements, which the file streams in.
void write(const Checkpoint &output, OutputFile &file);
/// No more than its rehearsal (rehearsal.h).
void rehearseWriting(const Checkpoint &output, OutputFile &file);

} // namespace tensorgraft::hdf5
