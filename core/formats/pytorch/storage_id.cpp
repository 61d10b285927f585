#include "core/formats/pytorch/storage_id.h"

#include "core/base/text.h"

namespace tensorgraft::pytorch {
namespace {

using pickle::Object;

/// Protocol 0 has room for nothing but text, so it stores what Python prints:
/// ('storage', <class 'torch.FloatStorage'>, '0', 'cpu', 6).
std::optional<StorageId> parsePrinted(std::string_view text)
{
    const std::vector<std::string> parts = splitText(text, '\'');
    if (parts.size() != 9 || parts[1] != "storage")
        return std::nullopt;
    const std::string_view rest =
        trimmed(std::string_view(parts[8]).substr(parts[8].starts_with(',') ? 1 : 0));
    const std::optional<std::int64_t> count = parseInteger(rest.substr(0, rest.find_first_of(",)")));
    return count ? std::optional(StorageId{parts[3], parts[5], *count}) : std::nullopt;
}

} // namespace

std::optional<StorageId> storageIdOf(const Object &persistent)
{
    const Object &id = *persistent.items()[0];
    if (id.kind == Object::Kind::Text)
        return parsePrinted(id.text());
    if (id.kind != Object::Kind::Tuple || id.at(0).text() != "storage")
        return std::nullopt;
    StorageId storage{std::string(id.at(1).text()), keyOf(id.at(2)), id.at(4).asInteger()};
    if (id.size > 5 && id.at(5).kind != Object::Kind::None)
        storage.view = {keyOf(id.at(5).at(0)), id.at(5).at(1).asInteger(), id.at(5).at(2).asInteger()};
    return storage;
}

std::string keyOf(const Object &key)
{
    return key.isString() ? std::string(key.text()) : std::to_string(key.asInteger());
}

} // namespace tensorgraft::pytorch
