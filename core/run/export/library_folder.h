#pragma once

#include "core/model/model.h"
#include "core/run/keyed_tensors.h"

namespace tensorgraft {

/// Whether a library that the exporter knows has its config there. Some of these are then refused.
bool isFolderWithCode(const std::string &path);

/// A folder whose model its library builds.
class LibraryFolder {
public:
    /// Throws FileError, saying what to do, for what is not one whole model.
    LibraryFolder(const std::string &path, const Context &context);

    const std::string &library() const { return m_component.library; }
    /// Null for a folder with no more than a config.
    const CheckpointPtr &weights() const { return m_weights; }
    /// What its library is to load: as they are stored, but with quantised weights plain.
    KeyedTensors loadedTensors() const;
    /// The folder as if it held these.
    CheckpointPtr holding(Contents weights) const;
    void replaceWeights(Contents weights) { m_weights = holding(std::move(weights)); }

private:
    std::string m_path;
    Component m_component;
    CheckpointPtr m_weights;
};

} // namespace tensorgraft
