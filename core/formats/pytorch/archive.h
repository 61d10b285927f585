#pragma once

#include "core/formats/containers/zip/zip_archive.h"
#include "core/formats/pytorch/graph.h"

namespace tensorgraft::pytorch {

/// The zip file of torch.save and torch.jit.save. Its members share one folder of any name. `data.pkl` is
/// the object, and its persistent ids name the members `data/<key>`.
class Archive {
public:
    /// Throws Error when it is a damaged zip file, or not torch's.
    explicit Archive(const ByteSourcePtr &bytes);

    /// The folder, with its slash, that makes a zip file torch's.
    static std::optional<std::string> folderOf(const ZipArchive &zip);

    bool has(std::string_view name) const { return m_zip.find(m_folder + std::string(name)) != nullptr; }
    ByteSourcePtr open(std::string_view name) const { return m_zip.open(m_folder + std::string(name)); }
    ByteOrder byteOrder() const { return m_byteOrder; }
    const ZipArchive &zip() const { return m_zip; }

    /// For a member that describes the others. Once it is parsed, addIfDamaged() tells of its checksum.
    ByteSourcePtr openStructure(const std::string &name) const;
    static void addIfDamaged(Contents &contents, const std::string &name, const ByteSource &structure);

    /// The tree of `<name>.pkl`, whose storages are under `<name>/`.
    Contents read(const std::string &name = "data") const;

private:
    ZipArchive m_zip;
    std::int64_t m_fileBytes;
    std::string m_folder;
    ByteOrder m_byteOrder = ByteOrder::Little;
};

/// The tensors of a TorchScript archive, under their state_dict names.
Contents readTorchScript(const Archive &archive);

} // namespace tensorgraft::pytorch
