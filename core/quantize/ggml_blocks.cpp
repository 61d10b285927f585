#include "core/quantize/ggml_blocks.h"

#include "core/quantize/kernels.h"
#include "core/tensor/cast.h"
#include "core/tensor/derived.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <cstring>

namespace tensorgraft {
namespace {

constexpr float largestHalf = 65504;
/// As floats, these stay in the nearest cache between widening, checking and encoding.
constexpr std::int64_t runElements = 4096;

struct Layout {
    GgmlType type;
    std::string_view name;
    std::int64_t elements;
    std::int64_t bytes;
    /// Up to this magnitude no float16 of a block overflows.
    float largest;
};

constexpr auto layouts = std::to_array<Layout>({
    {GgmlType::F16, "F16", 1, 2, largestHalf},
    {GgmlType::Q4_0, "Q4_0", 32, 18, largestHalf * 8},
    {GgmlType::Q5_0, "Q5_0", 32, 22, largestHalf * 16},
    {GgmlType::Q5_1, "Q5_1", 32, 24, largestHalf},
    {GgmlType::Q8_0, "Q8_0", 32, 34, largestHalf * 127},
    {GgmlType::Q4_K, "Q4_K", 256, 144, largestHalf * 63},
    {GgmlType::Q5_K, "Q5_K", 256, 176, largestHalf * 63},
    {GgmlType::Q6_K, "Q6_K", 256, 210, largestHalf * 127 * 32},
});

const Layout &layoutOf(GgmlType type)
{
    return *std::ranges::find(layouts, type, &Layout::type);
}

Shape shapeInBytes(Shape shape, const Layout &layout)
{
    shape.back() = shape.back() / layout.elements * layout.bytes;
    return shape;
}

class GgmlBlocks final : public Derived {
public:
    GgmlBlocks(const TensorPtr &weights, const Layout &layout)
        : Derived(DType::UInt8, shapeInBytes(weights->shape(), layout), {weights},
                  {.cost = layout.elements > 32 ? 20.0 : 2.0, .heldBytes = pieceBytes}),
          m_layout(layout), m_readsAtOnce(passLargeReads(*weights, elementBytes(weights->dtype()),
                                                         layout.elements, layout.bytes))
    {
    }

private:
    void evaluate(std::int64_t first, std::int64_t count, std::byte *out,
                  const Context &context) const override
    {
        const DType from = input()->dtype();
        const std::int64_t begin = first / m_layout.bytes * m_layout.elements;
        const std::int64_t end = (first + count + m_layout.bytes - 1) / m_layout.bytes * m_layout.elements;
        const std::int64_t step =
            m_readsAtOnce ? end - begin : std::min(end - begin, pieceBytes / elementBytes(from));
        Buffer piece(bytesOf(from, step));
        alignas(64) std::array<std::uint8_t, 2 * runElements> encoded;
        for (std::int64_t start = begin; start < end; start += step) {
            context.throwIfStopped();
            const std::int64_t length = std::min(step, end - start);
            input()->read(start, length, piece.data(), context);
            for (std::int64_t done = 0; done < length; done += runElements) {
                const std::int64_t run = std::min(runElements, length - done);
                encode(piece.data() + bytesOf(from, done), run, encoded.data(), context);
                // A read may begin and end inside a block.
                const std::int64_t at = (start + done) / m_layout.elements * m_layout.bytes;
                const std::int64_t low = std::max(at, first);
                const std::int64_t high =
                    std::min(at + run / m_layout.elements * m_layout.bytes, first + count);
                std::memcpy(out + (low - first), encoded.data() + (low - at), high - low);
            }
        }
    }

    void encode(const std::byte *stored, std::int64_t count, std::uint8_t *out, const Context &context) const
    {
        alignas(64) std::array<float, runElements> values;
        castElements(stored, input()->dtype(), reinterpret_cast<std::byte *>(values.data()), DType::Float32,
                     count);
        const float largest = largestMagnitude(values.data(), count);
        if (std::isnan(largest) || largest > m_layout.largest) {
            report(largest, context);
            for (float &value : std::span(values.data(), count))
                value = std::isnan(value) ? 0 : std::clamp(value, -m_layout.largest, m_layout.largest);
        }
        (m_layout.elements > 32 ? encodeKBlocks : encodePlainBlocks)(
            m_layout.type, values.data(), count / m_layout.elements, out, Instructions::Best);
    }

    void report(float largest, const Context &context) const
    {
        context.problem("values", std::isnan(largest) ? fmt::format("{} cannot hold a NaN", m_layout.name)
                                  : std::isinf(largest)
                                      ? fmt::format("{} cannot hold an infinity", m_layout.name)
                                      : fmt::format("values beyond {:.0f} overflow the float16 scales of {}",
                                                    m_layout.largest, m_layout.name));
    }

    const Layout &m_layout;
    bool m_readsAtOnce;
};

} // namespace

std::string_view ggmlTypeName(GgmlType type)
{
    return layoutOf(type).name;
}

GgmlType parseGgmlType(std::string_view name)
{
    const auto *layout = std::ranges::find(layouts, name, &Layout::name);
    if (layout == layouts.end())
        throw Error(fmt::format("nothing can be quantised to '{}'", name));
    return layout->type;
}

std::int64_t ggmlBlockElements(GgmlType type)
{
    return layoutOf(type).elements;
}

TensorPtr ggmlBlocks(TensorPtr weights, GgmlType type)
{
    const Layout &layout = layoutOf(type);
    if (!isFloating(weights->dtype()) || weights->rank() == 0 ||
        weights->shape().back() % layout.elements != 0)
        throw Error(fmt::format("{} cannot be quantised to {}, which takes rows of floats in blocks of {}",
                                describe(*weights), layout.name, layout.elements));
    if (type == GgmlType::F16)
        return cast(std::move(weights), DType::Float16);
    return std::make_shared<GgmlBlocks>(weights, layout);
}

} // namespace tensorgraft
