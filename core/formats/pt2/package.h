#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/formats/containers/zip/zip_archive.h"

namespace tensorgraft::pt2 {

/// The zip file of torch.export.save. Its members share one folder of any name:
///
///     models/NAME.json                          the graph
///     data/weights/NAME_weights_config.json     for each key, a member beside it and a view of its bytes
///     data/constants/NAME_constants_config.json the same
///     data/sample_inputs/NAME.pt                (args, kwargs), from torch.save
///
/// Torch 2.8 has one file from torch.save, `NAME.pt`, in place of each list and its members.
/// Everything throws Error.
class Package {
public:
    explicit Package(const ByteSourcePtr &bytes);

    static bool isOne(const ZipArchive &zip);

    const ZipArchive &zip() const { return m_zip; }
    /// At least one; torch.export.save calls it "model".
    const std::vector<std::string> &models() const { return m_models; }

    /// For readGraph().
    std::string graph(const std::string &model) const;
    /// These two are each one map from keys to tensors.
    Contents weights(const std::string &model) const { return stored("weights", model); }
    Contents constants(const std::string &model) const { return stored("constants", model); }
    /// In the order of the graph's inputs; none when they were not saved.
    Tensors exampleInputs(const std::string &model) const;

private:
    Contents stored(const std::string &kind, const std::string &model) const;
    std::string text(const std::string &member) const;

    ZipArchive m_zip;
    std::string m_folder;
    std::vector<std::string> m_models;
};

} // namespace tensorgraft::pt2
