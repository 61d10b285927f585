#include "core/formats/containers/msgpack.h"

namespace tensorgraft {
namespace {

using Header = MsgpackHeader;
using Kind = Header::Kind;

/// An unsigned number of 1, 2, 4 or 8 bytes.
std::uint64_t readUnsigned(FieldReader &in, int widthLog2)
{
    std::uint64_t number = 0;
    for (int i = 0; i < 1 << widthLog2; ++i)
        number = number << 8U | in.byte();
    return number;
}

Header sized(FieldReader &in, Kind kind, int widthLog2)
{
    return {kind, static_cast<std::int64_t>(readUnsigned(in, widthLog2))};
}

} // namespace

std::optional<MsgpackHeader> readMsgpackHeader(FieldReader &in)
{
    const std::uint8_t marker = in.byte();
    if (marker < 0x80 || marker >= 0xe0)
        return Header{.value = static_cast<std::int8_t>(marker)};
    if (marker < 0xa0)
        return Header{marker < 0x90 ? Kind::Map : Kind::List, marker & 0x0f};
    if (marker < 0xc0)
        return Header{Kind::Text, marker & 0x1f};
    switch (marker) {
    case 0xc0: return Header{};
    case 0xc1: return std::nullopt;
    case 0xc2: return Header{.value = false};
    case 0xc3: return Header{.value = true};
    case 0xca: return Header{.value = double{in.number<float>()}, .typeName = "float32"};
    case 0xcb: return Header{.value = in.number<double>()};
    case 0xd0: return Header{.value = in.number<std::int8_t>()};
    case 0xd1: return Header{.value = in.number<std::int16_t>()};
    case 0xd2: return Header{.value = in.number<std::int32_t>()};
    case 0xd3: return Header{.value = in.number<std::int64_t>()};
    default: break;
    }
    if (marker <= 0xc6)
        return sized(in, Kind::Bytes, marker - 0xc4);
    if (marker <= 0xc9)
        return sized(in, Kind::Extension, marker - 0xc7);
    if (marker <= 0xcf) {
        const std::uint64_t number = readUnsigned(in, marker - 0xcc);
        return number >> 63U ? Header{.value = std::to_string(number), .typeName = "int"}
                             : Header{.value = number};
    }
    if (marker <= 0xd8)
        return Header{Kind::Extension, 1 << (marker - 0xd4)};
    if (marker <= 0xdb)
        return sized(in, Kind::Text, marker - 0xd9);
    return marker <= 0xdd ? sized(in, Kind::List, marker - 0xdb) : sized(in, Kind::Map, marker - 0xdd);
}

} // namespace tensorgraft
