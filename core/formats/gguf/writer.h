#pragma once

#include "core/formats/format.h"

// Version 3, little-endian. The key-value pairs are those of entriesOf().
namespace tensorgraft::gguf {

Diagnostics check(const Checkpoint &output);
bool holds(const Node &leaf);
void write(const Checkpoint &output, OutputFile &file);

} // namespace tensorgraft::gguf
