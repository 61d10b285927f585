#pragma once

#include "core/formats/format.h"
#include "core/formats/hidden_weights.h"

// Flax's use of msgpack, which is big-endian around little-endian elements. Extension 1 is an array,
// itself the msgpack of [shape, dtype name, row-major bytes]; 2 is a complex number [re, im]; 3 is a
// NumPy scalar, laid out as 1; 4, from Orbax, is a tuple. An array over 1 GiB is the map
// {chunkedMarker: true, shape: {"0": …}, chunks: {"0": flat array, …}}.
namespace tensorgraft::flax {

enum Extension : std::int8_t { ArrayExtension = 1, ComplexExtension, ScalarExtension, TupleExtension };

constexpr std::string_view chunkedMarker = "__msgpack_chunked_array__";

/// The msgpack of a leaf or a name that the tree shows only in part. It is written back as it was.
struct Packed final : NodeOrigin {
    explicit Packed(ByteSourcePtr packed) : bytes(std::move(packed)) {}
    ByteSourcePtr bytes;
};

/// Marks a tuple that was stored as one.
struct StoredAsTuple final : NativeData {};

/// An array of a dtype that we do not have. It keeps its msgpack wherever a recipe moves it.
class OpaqueArray final : public Tensor {
public:
    OpaqueArray(Shape shape, std::string dtypeName, ByteSourcePtr packed)
        : Tensor(DType::Opaque, std::move(shape)), m_dtypeName(std::move(dtypeName)),
          m_packed(std::move(packed))
    {
    }

    const ByteSourcePtr &packed() const { return m_packed; }
    bool hasData() const override { return false; }
    std::string storedAs() const override { return m_dtypeName; }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override;

    std::string m_dtypeName;
    ByteSourcePtr m_packed;
};

/// Whether NumPy, with ml_dtypes, has this dtype under the same name and with the same layout.
bool numpyHas(DType dtype);
/// The dtype that NumPy calls `name`, if we have it.
std::optional<DType> dtypeOfNumpyName(std::string_view name);
/// The only element of a tensor, as a plain value. What a value cannot hold becomes text.
Value scalarValue(const Tensor &tensor);

/// Steps over the arrays' elements.
NodePtr readTree(const ByteSourcePtr &bytes, const Context &context);

Diagnostics check(const Checkpoint &output);
bool canHold(const Node &leaf);
void write(const Checkpoint &output, OutputFile &file);

} // namespace tensorgraft::flax
