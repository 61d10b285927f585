#include "core/formats/containers/pickle/object.h"

#include "core/formats/containers/pickle/describe.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>

namespace tensorgraft::pickle {
namespace {

[[noreturn]] void throwExpected(std::string_view what, const Object &found)
{
    throw Error(fmt::format("expected {}, found {}", what, describe(found)));
}

class CharacterBytes final : public ByteSource {
public:
    CharacterBytes(const Pickle &pickle, const Object &object)
        : ByteSource(pickle.bytes->name(), object.size), m_characters(pickle.memory, object.characters)
    {
    }

private:
    void readBytes(std::int64_t offset, std::int64_t length, std::byte *out,
                   const Context & /*context*/) const override
    {
        std::memcpy(out, m_characters.get() + offset, length);
    }

    std::shared_ptr<const char> m_characters;
};

} // namespace

std::string_view Object::text() const
{
    return hasCharacters() && characters ? std::string_view(characters, size) : std::string_view();
}

std::span<const Object *const> Object::items() const
{
    if (kind < Kind::Tuple)
        return {};
    return {elements, static_cast<std::size_t>(size)};
}

double Object::real() const
{
    if (kind != Kind::Real)
        return static_cast<double>(asInteger());
    return std::bit_cast<double>(number);
}

std::int64_t Object::asInteger() const
{
    if (kind != Kind::Integer && kind != Kind::Bool)
        throwExpected("a whole number", *this);
    return number;
}

std::vector<std::int64_t> Object::asIntegers() const
{
    if (called() == "torch.Size" && argument(0).isSequence())
        return argument(0).asIntegers();
    if (!isSequence())
        throwExpected("a tuple of whole numbers", *this);
    std::vector<std::int64_t> integers;
    integers.reserve(size);
    for (const Object *item : items())
        integers.push_back(item->asInteger());
    return integers;
}

const Object &Object::at(std::size_t index) const
{
    if (!isSequence() || index >= items().size())
        throwExpected(fmt::format("a tuple of at least {}", index + 1), *this);
    return *elements[index];
}

const Object &Object::argument(std::size_t index) const
{
    if (kind != Kind::Instance)
        throwExpected("a call", *this);
    return elements[Arguments]->at(index);
}

std::string_view Object::called() const
{
    return kind == Kind::Instance && elements[Callable]->kind == Kind::Global ? elements[Callable]->text()
                                                                              : "";
}

std::span<const Object *const> Object::entries() const
{
    const Object *dict = kind == Kind::Dict ? this : part(DictItems);
    return dict ? dict->items() : std::span<const Object *const>();
}

Slot Object::findSlot(std::string_view key) const
{
    const auto pairs = entries();
    for (std::size_t i = 0; i < pairs.size(); i += 2) {
        if (pairs[i]->isString() && pairs[i]->text() == key)
            return &pairs[i + 1];
    }
    return nullptr;
}

const Object *Object::find(std::string_view key) const
{
    const Slot slot = findSlot(key);
    return slot ? *slot : nullptr;
}

const Object *Object::attribute(std::string_view name) const
{
    return part(State) ? part(State)->find(name) : nullptr;
}

std::string Pickle::charactersOf(const Object &object, const Context &context) const
{
    if (object.characters)
        return std::string(object.text());
    std::string text(object.size, '\0');
    bytes->read(object.number, object.size, reinterpret_cast<std::byte *>(text.data()), context);
    return text;
}

ByteSourcePtr Pickle::sourceOf(const Object &object) const
{
    if (object.characters)
        return std::make_shared<CharacterBytes>(*this, object);
    return subrange(bytes, object.number, object.size, "a string");
}

bool isBuiltin(std::string_view name, std::string_view builtin)
{
    const std::string_view module = name.substr(0, name.size() - builtin.size());
    return name.ends_with(builtin) && (module == "builtins." || module == "__builtin__.");
}

} // namespace tensorgraft::pickle
