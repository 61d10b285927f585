// Each decoder states its block's fields in order, with their sizes in bytes. The products are taken in
// ggml's order, so that the results have the same bits.
#include "core/formats/gguf/tensor_types.h"

#include "core/formats/containers/chunks/packed_blocks.h"
#include "core/tensor/small_float.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

namespace tensorgraft::gguf {
namespace {

struct Block {
    const std::uint8_t *bytes;
    ByteOrder order;

    int operator[](int at) const { return bytes[at]; }
    int signedAt(int at) const { return static_cast<std::int8_t>(bytes[at]); }

    std::uint32_t word(int at, int size) const
    {
        std::uint32_t value = 0;
        for (int i = 0; i < size; ++i)
            value = value << 8U | bytes[at + (order == ByteOrder::Big ? i : size - 1 - i)];
        return value;
    }

    float half(int at) const
    {
        using Half = SmallFloat<std::uint16_t, 10, 15, FloatSpecials::Ieee>;
        return Half{static_cast<std::uint16_t>(word(at, 2))}.toFloat();
    }

    /// Number `i` of those with `Bits` bits that start at `at`. They fill the lowest bits of `Span` bytes,
    /// then the next bits of the same bytes, and so on; then the next `Span` bytes.
    template <int Bits, int Span>
    int field(int at, int i) const
    {
        constexpr int perSpan = Span * 8 / Bits;
        return bytes[at + i / perSpan * Span + i % Span] >> (i % perSpan / Span * Bits) & ((1 << Bits) - 1);
    }
};

/// `groups` runs of `size` elements, each `scale * quant(i) - offset`.
template <typename Group, typename Quant>
void fillGroups(float *out, int groups, int size, Group scaleAndOffset, Quant quant)
{
    for (int group = 0; group < groups; ++group) {
        const auto [scale, offset] = scaleAndOffset(group);
        for (int i = group * size; i < (group + 1) * size; ++i)
            out[i] = scale * static_cast<float>(quant(i)) - offset;
    }
}

template <typename Quant>
void fill(float *out, int size, float scale, float offset, Quant quant)
{
    fillGroups(out, 1, size, [&](int) { return std::pair(scale, offset); }, quant);
}

/// scale 2, nibbles 16.
void decodeQ40(Block b, float *out)
{
    fill(out, 32, b.half(0), 0, [&](int i) { return b.field<4, 16>(2, i) - 8; });
}

/// scale 2, minimum 2, nibbles 16.
void decodeQ41(Block b, float *out)
{
    fill(out, 32, b.half(0), -b.half(2), [&](int i) { return b.field<4, 16>(4, i); });
}

/// fifth bits 4, nibbles 16.
auto fiveBits(Block b, int at, int zero)
{
    return [=, high = b.word(at, 4)](int i) {
        return (b.field<4, 16>(at + 4, i) | int(high >> i & 1U) << 4) - zero;
    };
}

void decodeQ50(Block b, float *out)
{
    fill(out, 32, b.half(0), 0, fiveBits(b, 2, 16));
}

void decodeQ51(Block b, float *out)
{
    fill(out, 32, b.half(0), -b.half(2), fiveBits(b, 4, 0));
}

/// scale 2, int8 32.
void decodeQ80(Block b, float *out)
{
    fill(out, 32, b.half(0), 0, [&](int i) { return b.signedAt(2 + i); });
}

/// group scales and minima 16, pairs of bits 64, scale 2, scale of the minima 2.
void decodeQ2K(Block b, float *out)
{
    const auto group = [&](int g) { return std::pair(b.half(80) * (b[g] & 15), b.half(82) * (b[g] >> 4)); };
    fillGroups(out, 16, 16, group, [&](int i) { return b.field<2, 32>(16, i); });
}

/// third bits 32, pairs of bits 64, low 8 and high 4 of the six-bit group scales, scale 2.
void decodeQ3K(Block b, float *out)
{
    const auto group = [&](int g) {
        return std::pair(b.half(108) * ((b.field<4, 8>(96, g) | b.field<2, 4>(104, g) << 4) - 32), 0.0F);
    };
    fillGroups(out, 16, 16, group,
               [&](int i) { return (b.field<2, 32>(32, i) | b.field<1, 32>(0, i) << 2) - 4; });
}

/// scale 2, scale of the minima 2, six-bit group scales and minima 12.
auto sixBitGroups(Block b)
{
    return [=](int g) {
        const int scale = g < 4 ? b[4 + g] & 63 : (b[8 + g] & 15) | b[g] >> 6 << 4;
        const int minimum = g < 4 ? b[8 + g] & 63 : b[8 + g] >> 4 | b[4 + g] >> 6 << 4;
        return std::pair(b.half(0) * scale, b.half(2) * minimum);
    };
}

/// groups 16, nibbles 128.
void decodeQ4K(Block b, float *out)
{
    fillGroups(out, 8, 32, sixBitGroups(b), [&](int i) { return b.field<4, 32>(16, i); });
}

/// groups 16, fifth bits 32, nibbles 128.
void decodeQ5K(Block b, float *out)
{
    fillGroups(out, 8, 32, sixBitGroups(b),
               [&](int i) { return b.field<4, 32>(48, i) | b.field<1, 32>(16, i) << 4; });
}

/// nibbles 128, upper pairs of bits 64, int8 group scales 16, scale 2.
void decodeQ6K(Block b, float *out)
{
    const auto group = [&](int g) { return std::pair(b.half(208) * b.signedAt(192 + g), 0.0F); };
    fillGroups(out, 16, 16, group,
               [&](int i) { return (b.field<4, 64>(0, i) | b.field<2, 32>(128, i) << 4) - 32; });
}

/// float32 scale 4, int8 256, sums 32.
void decodeQ8K(Block b, float *out)
{
    fill(out, 256, std::bit_cast<float>(b.word(0, 4)), 0, [&](int i) { return b.signedAt(4 + i); });
}

constexpr std::array<int, 16> nonLinearLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                 1,    13,   25,  38,  53,  69,  89,  113};

/// scale 2, nibbles 16.
void decodeIQ4NL(Block b, float *out)
{
    fill(out, 32, b.half(0), 0, [&](int i) { return nonLinearLevels[b.field<4, 16>(2, i)]; });
}

/// scale 2, high 2 and low 4 of the six-bit group scales, nibbles 128.
void decodeIQ4XS(Block b, float *out)
{
    const auto group = [&](int g) {
        return std::pair(b.half(0) * ((b.field<4, 1>(4, g) | int(b.word(2, 2) >> 2 * g & 3U) << 4) - 32),
                         0.0F);
    };
    fillGroups(out, 8, 32, group, [&](int i) { return nonLinearLevels[b.field<4, 16>(8, i)]; });
}

/// exponent 1, four-bit floats 16.
void decodeMXFP4(Block b, float *out)
{
    static constexpr std::array<int, 16> doubled = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    fill(out, 32, std::ldexp(1.0F, b[0] - 128), 0, [&](int i) { return doubled[b.field<4, 16>(1, i)]; });
}

struct PlainType {
    std::uint32_t number;
    DType dtype;
};

constexpr std::array<PlainType, 8> plainTypes = {{{0, DType::Float32},
                                                  {1, DType::Float16},
                                                  {24, DType::Int8},
                                                  {25, DType::Int16},
                                                  {26, DType::Int32},
                                                  {27, DType::Int64},
                                                  {28, DType::Float64},
                                                  {30, DType::BFloat16}}};

struct BlockType {
    std::uint32_t number;
    const char *name;
    std::int64_t elements;
    std::int64_t bytes;
    void (*decode)(Block, float *) = nullptr;
};

constexpr auto blockTypes = std::to_array<BlockType>({
    {2, "Q4_0", 32, 18, decodeQ40},
    {3, "Q4_1", 32, 20, decodeQ41},
    {6, "Q5_0", 32, 22, decodeQ50},
    {7, "Q5_1", 32, 24, decodeQ51},
    {8, "Q8_0", 32, 34, decodeQ80},
    {9, "Q8_1", 32, 36},
    {10, "Q2_K", 256, 84, decodeQ2K},
    {11, "Q3_K", 256, 110, decodeQ3K},
    {12, "Q4_K", 256, 144, decodeQ4K},
    {13, "Q5_K", 256, 176, decodeQ5K},
    {14, "Q6_K", 256, 210, decodeQ6K},
    {15, "Q8_K", 256, 292, decodeQ8K},
    {16, "IQ2_XXS", 256, 66},
    {17, "IQ2_XS", 256, 74},
    {18, "IQ3_XXS", 256, 98},
    {19, "IQ1_S", 256, 50},
    {20, "IQ4_NL", 32, 18, decodeIQ4NL},
    {21, "IQ3_S", 256, 110},
    {22, "IQ2_S", 256, 82},
    {23, "IQ4_XS", 256, 136, decodeIQ4XS},
    {29, "IQ1_M", 256, 56},
    {34, "TQ1_0", 256, 54},
    {35, "TQ2_0", 256, 66},
    {39, "MXFP4", 32, 17, decodeMXFP4},
    {40, "NVFP4", 64, 36},
    {41, "Q1_0", 128, 18},
});

TensorPtr undecodable(Shape shape, const std::string &name)
{
    return shapeOnlyTensor(DType::Opaque, std::move(shape),
                           fmt::format("values stored as {} can be listed, but not decoded", name), name);
}

} // namespace

TensorPtr tensorAt(const ByteSourcePtr &bytes, std::int64_t offset, std::uint32_t type, Shape shape,
                   ByteOrder order, std::string_view what)
{
    if (const auto *plain = std::ranges::find(plainTypes, type, &PlainType::number);
        plain != plainTypes.end())
        return rawTensor(bytes, offset, plain->dtype, std::move(shape), what, order);
    const auto *block = std::ranges::find(blockTypes, type, &BlockType::number);
    if (block == blockTypes.end()) {
        bytes->requireRange(offset, 0, what);
        return undecodable(std::move(shape), fmt::format("GGML type {}", type));
    }
    const std::int64_t count = elementCount(shape);
    if (shape.empty() || shape.back() % block->elements != 0) {
        throw Error(fmt::format("{} has the shape {}, whose rows are not whole {} blocks of {}", what,
                                formatShape(shape), block->name, block->elements));
    }
    TensorPtr packed = rawTensor(bytes, offset, DType::UInt8, {count / block->elements * block->bytes}, what);
    if (!block->decode)
        return undecodable(std::move(shape), block->name);
    const auto decode = [block, order](const std::uint8_t *in, std::byte *out) {
        block->decode({in, order}, reinterpret_cast<float *>(out));
    };
    return unpacked(std::move(packed), std::move(shape),
                    {block->name, DType::Float32, block->elements, block->bytes, decode});
}

} // namespace tensorgraft::gguf
