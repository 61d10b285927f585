// Each decoder states its block's fields in order, with their sizes in bytes. The products are taken in
// ggml's order, so that the results have the same bits.
#include "core/formats/gguf/tensor_types.h"

#include "core/formats/containers/chunks/packed_blocks.h"
#include "core/formats/gguf/grids.h"
#include "core/tensor/small_float.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace tensorgraft::gguf {
namespace {

float halfOf(int bits)
{
    using Half = SmallFloat<std::uint16_t, 10, 15, FloatSpecials::Ieee>;
    return Half{static_cast<std::uint16_t>(bits)}.toFloat();
}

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

    int shortAt(int at) const { return static_cast<int>(word(at, 2)); }
    float half(int at) const { return halfOf(shortAt(at)); }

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

constexpr std::array<int, 16> doubledFloat4 = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/// exponent 1, four-bit floats 16.
void decodeMXFP4(Block b, float *out)
{
    fill(out, 32, std::ldexp(1.0F, b[0] - 128), 0,
         [&](int i) { return doubledFloat4[b.field<4, 16>(1, i)]; });
}

/// group scales as unsigned E4M3 4, four-bit floats 32.
void decodeNVFP4(Block b, float *out)
{
    const auto group = [&](int g) {
        const int exponent = b[g] >> 3 & 15;
        const int mantissa = b[g] == 0x7f ? 0 : (b[g] & 7) | (exponent > 0 ? 8 : 0);
        return std::pair(std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - 11), 0.0F);
    };
    fillGroups(out, 4, 16, group, [&](int i) { return doubledFloat4[b.field<4, 8>(4, i)]; });
}

/// five trits to a byte 32 and 16, four to a byte 4, scale 2. A byte is a fraction in base three.
void decodeTQ10(Block b, float *out)
{
    const auto trits = [&](int at, int span) {
        return [=](int i) {
            static constexpr std::array<int, 5> powers = {1, 3, 9, 27, 81};
            return ((b[at + i % span] * powers[i / span] & 255) * 3 >> 8) - 1;
        };
    };
    fill(out, 160, b.half(52), 0, trits(0, 32));
    fill(out + 160, 80, b.half(52), 0, trits(32, 16));
    fill(out + 240, 16, b.half(52), 0, trits(48, 4));
}

/// pairs of bits 64, scale 2.
void decodeTQ20(Block b, float *out)
{
    fill(out, 256, b.half(64), 0, [&](int i) { return b.field<2, 32>(0, i) - 1; });
}

/// Eight elements of an IQ2 or IQ3 type: points of a grid, and a bit for each element that is negative.
struct Octet {
    float scale;
    int signs;
    int point;
    /// An IQ3 point has only four elements.
    int secondPoint = 0;
};

template <typename Level, typename Describe>
void fillOctets(float *out, Level level, Describe octetAt)
{
    for (int o = 0; o < 32; ++o) {
        const Octet octet = octetAt(o);
        for (int i = 0; i < 8; ++i)
            *out++ = octet.scale * static_cast<float>(level(octet, i) * (octet.signs >> i & 1 ? -1 : 1));
    }
}

int iq2Level(const Octet &octet, int i)
{
    static constexpr std::array<int, 3> levels = {8, 25, 43};
    return levels[octet.point >> 2 * i & 3];
}

int iq3Step(const Octet &octet, int i)
{
    return (i < 4 ? octet.point : octet.secondPoint) >> i % 4 * 4 & 7;
}

/// Of the lowest seven bits. The eighth sign makes their number even.
int evenSigns(std::uint32_t bits)
{
    return static_cast<int>(bits & 127U) | (std::popcount(bits & 127U) & 1) << 7;
}

float groupScale(Block b, std::uint32_t nibble, float unit)
{
    return b.half(0) * (0.5F + static_cast<float>(nibble)) * unit;
}

/// scale 2, and for each of eight groups: points 4, a word of four times seven signs and a scale 4.
void decodeIQ2XXS(Block b, float *out)
{
    fillOctets(out, iq2Level, [&](int o) {
        const int at = 2 + o / 4 * 8;
        const std::uint32_t word = b.word(at + 4, 4);
        return Octet{groupScale(b, word >> 28U, 0.25F), evenSigns(word >> o % 4 * 7),
                     iq2xxsGrid[b[at + o % 4]]};
    });
}

/// scale 2, nine-bit points with seven signs 64, group scales 8.
void decodeIQ2XS(Block b, float *out)
{
    fillOctets(out, iq2Level, [&](int o) {
        const int word = b.shortAt(2 + 2 * o);
        return Octet{groupScale(b, b.field<4, 1>(66, o / 2), 0.25F), evenSigns(word >> 9),
                     iq2xsGrid[word & 511]};
    });
}

/// scale 2, points 32, signs 32, upper pairs of bits of the points 8, group scales 8.
void decodeIQ2S(Block b, float *out)
{
    fillOctets(out, iq2Level, [&](int o) {
        return Octet{groupScale(b, b.field<4, 1>(74, o / 2), 0.25F), b[34 + o],
                     iq2sGrid[b[2 + o] | b.field<2, 1>(66, o) << 8]};
    });
}

/// scale 2, points 64, words of four times seven signs and a scale 32.
void decodeIQ3XXS(Block b, float *out)
{
    static constexpr std::array<int, 8> levels = {4, 12, 20, 28, 36, 44, 52, 62};
    const auto level = [](const Octet &octet, int i) { return levels[iq3Step(octet, i)]; };
    fillOctets(out, level, [&](int o) {
        const std::uint32_t word = b.word(66 + o / 4 * 4, 4);
        return Octet{groupScale(b, word >> 28U, 0.5F), evenSigns(word >> o % 4 * 7), iq3xxsGrid[b[2 + 2 * o]],
                     iq3xxsGrid[b[3 + 2 * o]]};
    });
}

/// scale 2, points 64, their ninth bits 8, signs 32, group scales 4.
void decodeIQ3S(Block b, float *out)
{
    const auto level = [](const Octet &octet, int i) { return 2 * iq3Step(octet, i) + 1; };
    const auto point = [&](int p) { return iq3sGrid[b[2 + p] | b.field<1, 1>(66, p) << 8]; };
    fillOctets(out, level, [&](int o) {
        return Octet{b.half(0) * (2 * b.field<4, 1>(106, o / 4) + 1), b[74 + o], point(2 * o),
                     point(2 * o + 1)};
    });
}

/// Eight elements of -1, 0 or 1, all moved up or down by an eighth.
void fillIQ1(float *out, float scale, int scaleBits, int point, bool movesDown)
{
    const float factor = scale * static_cast<float>(2 * (scaleBits & 7) + 1);
    for (int i = 0; i < 8; ++i)
        out[i] =
            factor * (static_cast<float>((iq1Grid[point] >> 2 * i & 3) - 1) + (movesDown ? -0.125F : 0.125F));
}

/// scale 2, points 32, and for each of eight groups 2: three more bits of four points, a scale, a sign.
void decodeIQ1S(Block b, float *out)
{
    for (int o = 0; o < 32; ++o, out += 8) {
        const int word = b.shortAt(34 + o / 4 * 2);
        fillIQ1(out, b.half(0), word >> 12, b[2 + o] | (word >> o % 4 * 3 & 7) << 8, word >= 0x8000);
    }
}

/// points 32, three more bits and a sign for each 16, words of four group scales and a nibble of the scale 8.
void decodeIQ1M(Block b, float *out)
{
    int scaleBits = 0;
    for (int i = 0; i < 4; ++i)
        scaleBits |= b.shortAt(48 + 2 * i) >> 12 << 4 * i;
    for (int o = 0; o < 32; ++o, out += 8) {
        const int high = b.field<4, 1>(32, o);
        fillIQ1(out, halfOf(scaleBits), b.shortAt(48 + o / 8 * 2) >> o / 2 % 4 * 3, b[o] | (high & 7) << 8,
                high >= 8);
    }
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
    {2, "Q4_0", 32, 18, decodeQ40},         {3, "Q4_1", 32, 20, decodeQ41},
    {6, "Q5_0", 32, 22, decodeQ50},         {7, "Q5_1", 32, 24, decodeQ51},
    {8, "Q8_0", 32, 34, decodeQ80},         {9, "Q8_1", 32, 36},
    {10, "Q2_K", 256, 84, decodeQ2K},       {11, "Q3_K", 256, 110, decodeQ3K},
    {12, "Q4_K", 256, 144, decodeQ4K},      {13, "Q5_K", 256, 176, decodeQ5K},
    {14, "Q6_K", 256, 210, decodeQ6K},      {15, "Q8_K", 256, 292, decodeQ8K},
    {16, "IQ2_XXS", 256, 66, decodeIQ2XXS}, {17, "IQ2_XS", 256, 74, decodeIQ2XS},
    {18, "IQ3_XXS", 256, 98, decodeIQ3XXS}, {19, "IQ1_S", 256, 50, decodeIQ1S},
    {20, "IQ4_NL", 32, 18, decodeIQ4NL},    {21, "IQ3_S", 256, 110, decodeIQ3S},
    {22, "IQ2_S", 256, 82, decodeIQ2S},     {23, "IQ4_XS", 256, 136, decodeIQ4XS},
    {29, "IQ1_M", 256, 56, decodeIQ1M},     {34, "TQ1_0", 256, 54, decodeTQ10},
    {35, "TQ2_0", 256, 66, decodeTQ20},     {39, "MXFP4", 32, 17, decodeMXFP4},
    {40, "NVFP4", 64, 36, decodeNVFP4},     {41, "Q1_0", 128, 18},
});

TensorPtr undecodable(Shape shape, const std::string &name)
{
    return shapeOnlyTensor(DType::Opaque, std::move(shape),
                           fmt::format("values stored as {} can be listed, but not decoded", name), name);
}

TensorPtr decoded(TensorPtr packed, Shape shape, const BlockType &block, ByteOrder order)
{
    if (!block.decode)
        return undecodable(std::move(shape), block.name);
    const auto decode = [&block, order](const std::uint8_t *in, std::byte *out) {
        block.decode({in, order}, reinterpret_cast<float *>(out));
    };
    return unpacked(std::move(packed), std::move(shape),
                    {block.name, DType::Float32, block.elements, block.bytes, decode});
}

/// Decoded values, with or without the blocks that they come from.
class BlockTensor final : public Tensor {
public:
    BlockTensor(TensorPtr values, std::optional<StoredForm> blocks)
        : Tensor(values->dtype(), values->shape()), m_values(std::move(values)), m_blocks(std::move(blocks))
    {
    }

    const std::optional<StoredForm> &blocks() const { return m_blocks; }
    bool hasData() const override { return m_values->hasData(); }
    std::string storedAs() const override { return m_blocks ? m_values->storedAs() : ""; }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        m_values->read(first, count, out, context);
    }

    TensorPtr m_values;
    std::optional<StoredForm> m_blocks;
};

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
    // Only little-endian blocks can be written as they are.
    return order == ByteOrder::Little ? tensorOfBlocks({type, std::move(packed)}, std::move(shape))
                                      : decoded(std::move(packed), std::move(shape), *block, order);
}

TensorPtr tensorOfBlocks(const StoredForm &blocks, Shape shape)
{
    const auto *block = std::ranges::find(blockTypes, blocks.type, &BlockType::number);
    if (block == blockTypes.end())
        return blocks.bytes;
    TensorPtr packed = reshaped(blocks.bytes, {blocks.bytes->count()});
    return std::make_shared<BlockTensor>(
        decoded(std::move(packed), std::move(shape), *block, ByteOrder::Little), blocks);
}

std::optional<StoredForm> storedFormOf(const TensorPtr &tensor)
{
    if (const auto *quantised = dynamic_cast<const BlockTensor *>(tensor.get());
        quantised && quantised->blocks())
        return quantised->blocks();
    const auto *plain = std::ranges::find(plainTypes, tensor->dtype(), &PlainType::dtype);
    return plain == plainTypes.end() ? std::nullopt : std::optional(StoredForm{plain->number, tensor});
}

TensorPtr withoutBlocks(const TensorPtr &tensor)
{
    const bool isDecoded = tensor->dtype() != DType::Opaque && !tensor->storedAs().empty();
    return isDecoded ? std::make_shared<BlockTensor>(tensor, std::nullopt) : tensor;
}

} // namespace tensorgraft::gguf
