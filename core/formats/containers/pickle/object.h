#pragma once

#include "core/io/byte_source.h"

#include <memory_resource>
#include <span>
#include <vector>

namespace tensorgraft::pickle {

struct Object;
/// The place in a container that holds an object.
using Slot = const Object *const *;

/// A Python object as a pickle describes it. Nothing is ever imported or called. Objects may be shared and
/// form cycles, and live as long as their Pickle.
struct Object {
    enum class Kind : std::uint8_t {
        None,
        Bool,
        Integer,
        Real,
        /// Characters: little-endian two's complement.
        BigInteger,
        /// Characters: UTF-8, perhaps with surrogates.
        Text,
        Bytes,
        /// Python 2's `str`, which may be text or bytes.
        OldString,
        /// Characters: "module.name", of which the module takes `number`.
        Global,
        Tuple,
        List,
        /// Items: keys and values in turn.
        Dict,
        /// What a call would return. Items: see Part.
        Instance,
        /// Item: the id of something outside the pickle.
        Persistent,
    };
    /// An Instance's items. The last three are null until the pickle supplies them.
    enum Part : std::uint8_t { Callable, Arguments, State, ListItems, DictItems, PartCount };

    Kind kind = Kind::None;
    /// The opcode that made an Instance.
    std::uint8_t opcode = 0;
    /// A Bool, an Integer or a Real's bits; for characters that were left in the file, their offset.
    std::int64_t number = 0;
    std::int64_t size = 0;
    union {
        /// Null when they were left in the file.
        const char *characters = nullptr;
        const Object **elements;
    };

    bool hasCharacters() const { return kind >= Kind::BigInteger && kind <= Kind::Global; }
    bool isString() const { return kind == Kind::Text || kind == Kind::OldString; }
    bool isSequence() const { return kind == Kind::Tuple || kind == Kind::List; }

    /// For names and other short strings; empty for anything else. See Pickle::charactersOf().
    std::string_view text() const;
    std::span<const Object *const> items() const;
    double real() const;

    /// Each throws Error when the object is of another kind, or too short.
    std::int64_t asInteger() const;
    std::vector<std::int64_t> asIntegers() const;
    const Object &at(std::size_t index) const;

    /// An Instance's part; null when it has none, or this is no Instance.
    const Object *part(Part which) const { return kind == Kind::Instance ? elements[which] : nullptr; }
    const Object &argument(std::size_t index) const;
    /// The name of the function or class that an Instance calls; empty for anything else.
    std::string_view called() const;
    /// Keys and values in turn, of a dict or of an instance of a subclass.
    std::span<const Object *const> entries() const;
    /// The value for a string key in entries(), or null. Linear.
    Slot findSlot(std::string_view key) const;
    const Object *find(std::string_view key) const;
    /// From the dict that is an Instance's state, or null.
    const Object *attribute(std::string_view name) const;
};

/// The objects of one pickle.
struct Pickle {
    ByteSourcePtr bytes;
    const Object *root = nullptr;
    /// The offset just past it.
    std::int64_t end = 0;
    /// In the pickle's order.
    std::vector<const Object *> instances;
    std::vector<const Object *> persistents;
    std::shared_ptr<std::pmr::monotonic_buffer_resource> memory;

    std::string charactersOf(const Object &object, const Context &context = {}) const;
    /// Without reading what was left in the file.
    ByteSourcePtr sourceOf(const Object &object) const;
};

/// Reads a pickle of protocol 0 to 5 that starts at `offset`. Long strings stay in the file. The work and
/// memory allowed follow `fileBytes`, the size on disk of what holds it. Throws Error.
Pickle unpickle(ByteSourcePtr bytes, std::int64_t offset, std::int64_t fileBytes);

/// Whether `head` is a pickle, or with `isWhole` false the start of one.
bool startsLikePickle(const std::string &head, bool isWhole);

/// Whether `name` is this builtin in either Python's spelling.
bool isBuiltin(std::string_view name, std::string_view builtin);

} // namespace tensorgraft::pickle
