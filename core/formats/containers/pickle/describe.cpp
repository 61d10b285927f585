#include "core/formats/containers/pickle/describe.h"

#include "core/base/text.h"
#include "core/formats/containers/pickle/literals.h"

#include <fmt/core.h>

namespace tensorgraft::pickle {
namespace {

using Kind = Object::Kind;

constexpr std::size_t longest = 120;

void append(std::string &out, const Object &object);

void appendItems(std::string &out, const Object &container)
{
    const auto items = container.items();
    for (std::size_t i = 0; i < items.size() && out.size() <= longest; ++i) {
        out += i == 0 ? "" : container.kind == Kind::Dict && i % 2 == 1 ? ": " : ", ";
        append(out, *items[i]);
    }
}

void appendBetween(std::string &out, std::string_view open, const Object &container, std::string_view close)
{
    out += open;
    appendItems(out, container);
    out += close;
}

/// Every level adds a character before it goes deeper, so the length bounds the depth too.
void append(std::string &out, const Object &object)
{
    if (object.hasCharacters() && object.kind != Kind::Global && object.size > std::int64_t{longest}) {
        out += fmt::format("({})", formatBytes(object.size));
        return;
    }
    switch (object.kind) {
    case Kind::None: out += "None"; break;
    case Kind::Bool: out += object.number != 0 ? "True" : "False"; break;
    case Kind::Integer: out += std::to_string(object.number); break;
    case Kind::Real: out += fmt::format("{:#}", object.real()); break;
    case Kind::BigInteger: out += decimalOf(object.text()); break;
    case Kind::Bytes: out += 'b'; [[fallthrough]];
    case Kind::Text:
    case Kind::OldString: out += "'" + printable(object.text()) + "'"; break;
    case Kind::Global: out += printable(object.text()); break;
    case Kind::Tuple: appendBetween(out, "(", object, object.size == 1 ? ",)" : ")"); break;
    case Kind::List: appendBetween(out, "[", object, "]"); break;
    case Kind::Dict: appendBetween(out, "{", object, "}"); break;
    case Kind::Instance:
        appendBetween(out, printable(classOf(object)) + "(", *object.part(Object::Arguments), ")");
        break;
    case Kind::Persistent: appendBetween(out, "<", object, ">"); break;
    }
}

std::string cutShort(std::string text)
{
    if (text.size() <= longest)
        return text;
    std::size_t end = longest;
    while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xc0U) == 0x80)
        --end;
    return text.substr(0, end) + "…";
}

} // namespace

std::string describe(const Object &object)
{
    std::string out;
    append(out, object);
    return cutShort(std::move(out));
}

std::string describeArguments(const Object &arguments)
{
    if (arguments.size == 1 && arguments.at(0).isString() && arguments.at(0).characters)
        return cutShort(printable(arguments.at(0).text()));
    std::string out;
    appendItems(out, arguments);
    return cutShort(std::move(out));
}

std::string classOf(const Object &instance)
{
    std::string_view name = instance.called();
    const bool makesItsFirstArgument = name == "copy_reg._reconstructor" ||
                                       name == "copyreg._reconstructor" || name == "copy_reg.__newobj__" ||
                                       name == "copyreg.__newobj__";
    if (makesItsFirstArgument && instance.part(Object::Arguments)->size > 0 &&
        instance.argument(0).kind == Kind::Global)
        name = instance.argument(0).text();
    for (const std::string_view builtins : {"builtins.", "__builtin__."})
        name.remove_prefix(name.starts_with(builtins) ? builtins.size() : 0);
    return std::string(name.empty() ? "object" : name);
}

} // namespace tensorgraft::pickle
