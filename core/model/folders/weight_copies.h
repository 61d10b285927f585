#pragma once

#include "core/model/folders/model_folder.h"

#include <map>

namespace tensorgraft {

/// Tells another copy of a model's weights from a file that merely looks like weights.
class WeightCopies {
public:
    WeightCopies(const Checkpoint &weights, const ModelFolder &model, const Context &context);

    /// By its headers: it has tensors of the sizes that make up most of a component, whatever their names
    /// and dtypes. Returns its files, which for an index are several, or none.
    std::vector<std::string> filesIfCopy(const std::string &path) const;
    /// A folder with a config may be a second network of the same build, so it is a copy only if each of its
    /// tensors has a key of the model and starts with the same values.
    bool isCopiedModel(const std::string &path) const;
    /// Both, for a folder that is one checkpoint, as the pieces of a job's ranks are.
    bool isCopiedCheckpoint(const std::string &folder) const;

private:
    /// For each number of elements, how many tensors have it.
    using Sizes = std::map<std::int64_t, std::int64_t>;

    const Checkpoint &m_weights;
    const ModelFolder &m_model;
    Context m_context;
    /// Of the components that have enough tensors to be known by them.
    std::vector<Sizes> m_sizes;
};

} // namespace tensorgraft
