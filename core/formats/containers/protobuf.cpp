#include "core/formats/containers/protobuf.h"

#include <fmt/core.h>

namespace tensorgraft::protobuf {
namespace {

[[noreturn]] void throwDamaged(std::int64_t offset)
{
    throw Error(fmt::format("the protobuf field at offset {} is damaged", offset));
}

} // namespace

void forEachField(FieldReader &in, Span message, const std::function<void(const WireField &)> &visit)
{
    for (std::int64_t at = message.begin; at < message.end;) {
        in.seek(at);
        const std::int64_t tag = in.varint();
        WireField field{tag >> 3, static_cast<Wire>(tag & 7)};
        std::int64_t length = 0;
        switch (field.wire) {
        case Wire::Varint: break;
        case Wire::Fixed64: length = 8; break;
        case Wire::Bytes: length = in.varint(); break;
        case Wire::Fixed32: length = 4; break;
        default: throwDamaged(at);
        }
        field.span.begin = in.position();
        field.integer = field.wire == Wire::Varint ? in.varint() : 0;
        in.skip(length, "a protobuf field");
        field.span.end = in.position();
        if (field.number <= 0 || field.span.end > message.end)
            throwDamaged(at);
        visit(field);
        at = field.span.end;
    }
}

void forEachNumber(FieldReader &in, const WireField &field, Wire element,
                   const std::function<void(std::int64_t)> &visit)
{
    if (field.wire != element && field.wire != Wire::Bytes)
        throwDamaged(field.span.begin);
    for (in.seek(field.span.begin); in.position() < field.span.end;) {
        visit(element == Wire::Varint    ? in.varint()
              : element == Wire::Fixed32 ? in.number<std::uint32_t>()
                                         : in.number<std::int64_t>());
    }
    if (in.position() != field.span.end)
        throwDamaged(field.span.begin);
}

std::string textAt(FieldReader &in, Span span)
{
    in.seek(span.begin);
    return in.text(span.size());
}

std::pair<std::string, std::string> pairAt(FieldReader &in, Span span)
{
    std::pair<std::string, std::string> pair;
    forEachField(in, span, [&](const WireField &field) {
        if (field.holdsBytes(1) || field.holdsBytes(2))
            (field.number == 1 ? pair.first : pair.second) = textAt(in, field.span);
    });
    return pair;
}

} // namespace tensorgraft::protobuf
