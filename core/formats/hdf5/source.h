#pragma once

#include "core/checkpoint/node.h"
#include "core/formats/hdf5/attributes.h"
#include "core/formats/hdf5/driver.h"
#include "core/formats/hidden_weights.h"

// What the reader leaves in the tree for the writer.
namespace tensorgraft::hdf5 {

/// A file that is being read. Use it under the Lock.
class SourceFile {
public:
    SourceFile(ByteSourcePtr bytes, ByteSourcePtr values);

    const ByteSourcePtr &bytes() const { return m_bytes; }
    /// The same bytes, to read values from. The library reads without a Context, and in a child process.
    const ByteSourcePtr &values() const { return m_values; }
    hid_t id() const { return m_file; }
    /// Turns the library's failure into a FileError that names `key`, or into the read error behind it.
    [[noreturn]] void fail(std::string_view key, const Error &error) const;

private:
    ByteSourcePtr m_bytes;
    ByteSourcePtr m_values;
    mutable Storage m_storage;
    Handle m_file;
};

/// A group, a dataset or a named datatype.
struct SourceObject {
    std::shared_ptr<const SourceFile> file;
    haddr_t address = HADDR_UNDEF;
    std::string key;

    Handle open() const { return Handle(H5Oopen_by_addr(file->id(), address)); }
};

/// The attribute in which Keras 1 and 2 list a group's layers or weights, in the model's order.
enum class Listing { None, Layers, Weights };

/// A node's native data.
struct Origin final : NodeOrigin {
    SourceObject object;
    std::vector<Attribute> attributes;
    bool tracksAttributeOrder = false;
    /// For an inert node: whether the library can copy it to another file.
    bool canBeCopied = false;
    /// For a dataset: chunked, compressed or big-endian.
    bool hasSpecialLayout = false;
    /// For a dataset in a `weight_names`: its place among all such in the file.
    std::optional<std::size_t> listedAt;
    /// For a group.
    bool tracksOrder = false;
    Listing listing = Listing::None;
    /// What listedNames() gave when the group was read.
    std::vector<std::string> listed;
};

/// A link that is not followed, as a node's native data; or a soft link that is, as a name's.
struct Link final : NodeOrigin {
    /// Empty for a soft link.
    std::string file;
    std::string path;
};

/// A dataset whose type has more to it than a dtype: strings, records, enums. The writer has the library
/// copy it, wherever a recipe moves it.
class SpecialDataset final : public Tensor {
public:
    /// `values` may be a shape without values.
    SpecialDataset(TensorPtr values, std::string storedAs, std::optional<SourceObject> copyable)
        : Tensor(values->dtype(), values->shape()), m_values(std::move(values)),
          m_storedAs(std::move(storedAs)), m_copyable(std::move(copyable))
    {
    }

    const std::optional<SourceObject> &copyable() const { return m_copyable; }
    bool hasData() const override { return m_values->hasData(); }
    std::string storedAs() const override { return m_storedAs; }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        m_values->read(first, count, out, context);
    }

    TensorPtr m_values;
    std::string m_storedAs;
    std::optional<SourceObject> m_copyable;
};

/// Null when the node did not come from an HDF5 file.
const Origin *originOf(const Node &node);

} // namespace tensorgraft::hdf5
