#include "core/formats/pytorch/encoded_tensors.h"

#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft::pytorch {
namespace {

class SignedTensor final : public Tensor {
public:
    SignedTensor(TensorPtr base, bool negated, bool conjugated)
        : Tensor(base->dtype(), base->shape()), m_base(std::move(base)), m_flipsReal(negated),
          m_flipsImaginary(negated != conjugated)
    {
    }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        m_base->read(first, count, out, context);
        constexpr std::byte signBit{0x80};
        const std::int64_t width = elementBytes(dtype());
        const std::int64_t realWidth = isComplex(dtype()) ? width / 2 : width;
        for (std::byte *element = out; element < out + count * width; element += width) {
            if (m_flipsReal)
                element[realWidth - 1] ^= signBit;
            if (m_flipsImaginary && realWidth < width)
                element[width - 1] ^= signBit;
        }
    }

    TensorPtr m_base;
    bool m_flipsReal;
    bool m_flipsImaginary;
};

class UnpackedTensor final : public Tensor {
public:
    UnpackedTensor(TensorPtr bytes, int perByte)
        : Tensor(DType::UInt8, {bytes->count() * perByte}), m_bytes(std::move(bytes)), m_perByte(perByte)
    {
    }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        const std::int64_t firstByte = first / m_perByte;
        const Buffer packed =
            m_bytes->read(firstByte, (first + count - 1) / m_perByte - firstByte + 1, context);
        const int bits = 8 / m_perByte;
        const std::byte mask = std::byte{0xff} >> (8 - bits);
        for (std::int64_t i = first; i < first + count; ++i)
            *out++ = packed.data()[i / m_perByte - firstByte] >> (i % m_perByte * bits) & mask;
    }

    TensorPtr m_bytes;
    int m_perByte;
};

class DequantisedTensor final : public Tensor {
public:
    /// The scales and zero points have the integers' shape.
    DequantisedTensor(TensorPtr integers, Quantisation quantisation)
        : Tensor(DType::Float32, integers->shape()), m_integers(std::move(integers)),
          m_quantisation(std::move(quantisation))
    {
    }

    std::string storedAs() const override { return m_quantisation.name; }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        constexpr std::int64_t step = 1 << 16;
        auto *result = reinterpret_cast<float *>(out);
        for (std::int64_t at = first; at < first + count; at += step) {
            const std::int64_t length = std::min(step, first + count - at);
            const std::vector<double> integers = readDoubles(*m_integers, at, length, context);
            const std::vector<double> scales = readDoubles(*m_quantisation.scales, at, length, context);
            const std::vector<double> zeroPoints =
                readDoubles(*m_quantisation.zeroPoints, at, length, context);
            for (std::int64_t i = 0; i < length; ++i)
                *result++ = static_cast<float>(static_cast<float>(integers[i] - zeroPoints[i]) * scales[i]);
        }
    }

    TensorPtr m_integers;
    Quantisation m_quantisation;
};

} // namespace

TensorPtr withSignsApplied(TensorPtr base, bool negated, bool conjugated)
{
    const DType dtype = base->dtype();
    if (!negated && !(conjugated && isComplex(dtype)))
        return base;
    if (!isComplex(dtype) && (!isFloating(dtype) || isFloat8(dtype)))
        throw Error(fmt::format("a negated view of {} cannot be read", dtypeName(dtype)));
    return std::make_shared<SignedTensor>(std::move(base), negated, conjugated);
}

TensorPtr unpacked(TensorPtr bytes, int perByte)
{
    return std::make_shared<UnpackedTensor>(std::move(bytes), perByte);
}

TensorPtr dequantised(TensorPtr integers, Quantisation quantisation)
{
    if (quantisation.name.empty())
        throw Error("a quantised tensor has a storage that is not quantised");
    Shape channels(integers->rank(), 1);
    if (quantisation.axis) {
        const std::size_t axis = resolveAxis(*quantisation.axis, integers->rank());
        channels[axis] = integers->shape()[axis];
    }
    for (TensorPtr *numbers : {&quantisation.scales, &quantisation.zeroPoints})
        *numbers = broadcast(reshaped(*numbers, channels), integers->shape());
    return std::make_shared<DequantisedTensor>(std::move(integers), std::move(quantisation));
}

} // namespace tensorgraft::pytorch
