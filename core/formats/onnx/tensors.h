#pragma once

#include "core/formats/containers/protobuf.h"
#include "core/io/folder.h"

namespace tensorgraft::onnx {

using protobuf::Span;

struct NamedTensor {
    std::string name;
    TensorPtr tensor;
};

/// Makes tensors of the messages that hold them, without reading their elements.
class TensorReader {
public:
    /// External data is looked for in `folder`.
    TensorReader(FieldReader &in, FolderPtr folder) : m_in(in), m_folder(std::move(folder)) {}

    /// A TensorProto.
    NamedTensor dense(Span message);
    /// A SparseTensorProto.
    NamedTensor sparse(Span message);
    /// The numbers in a message's repeated `field`, which are float32 or int64.
    TensorPtr numbers(Span message, int field, DType dtype, bool isScalar);

private:
    struct Description;

    Description describeDense(Span message);
    TensorPtr storedElements(const Description &tensor, DType dtype, const Shape &shape);
    ByteSourcePtr externalBytes(const Description &tensor, std::int64_t length);

    FieldReader &m_in;
    FolderPtr m_folder;
    std::map<std::string, ByteSourcePtr> m_externalFiles;
};

} // namespace tensorgraft::onnx
