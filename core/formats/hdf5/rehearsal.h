#pragma once

#include "core/io/byte_source.h"

namespace tensorgraft::hdf5 {

class DamagedFile : public FileError {
public:
    explicit DamagedFile(std::string_view path)
        : FileError(path, "its structure is damaged: libhdf5 crashes on it, or does not finish")
    {
    }
};

enum class Rehearsed { Reading, Copying };

/// libhdf5 trusts a file's structure: one wrong byte can crash it, hang it or make it take all memory.
/// This runs `action` in a child process with limits on time and memory, and throws DamagedFile if the child
/// dies. What `action` throws is ignored, since the real run will throw it too. It guards against damage; it
/// is no sandbox. Call it under the Lock. A guest cannot fork, so its helper does `what` to the whole file.
void rehearse(const ByteSource &file, const std::function<void()> &action, const Context &context,
              Rehearsed what = Rehearsed::Reading);

/// In a rehearsal, grants more time: the limit holds for each object, since a file may have very many.
/// It grows with the `bytes` that the next step may have to go through.
void noteRehearsalProgress(std::int64_t bytes = 0);

} // namespace tensorgraft::hdf5
