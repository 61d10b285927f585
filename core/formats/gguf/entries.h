#pragma once

#include "core/checkpoint/checkpoint.h"

#include <span>

namespace tensorgraft::gguf {

/// By the format's numbers.
enum class ValueType : std::uint8_t { U8, I8, U16, I16, U32, I32, F32, Bool, String, Array, U64, I64, F64 };

/// One key-value pair, with its value as a little-endian file of version 3 holds it. So a vocabulary costs no
/// more than its bytes, and what is not understood is kept.
struct Entry {
    std::string name;
    ValueType type = ValueType::String;
    std::string bytes;

    /// Throws Error for a value that the type cannot hold. `itemType` is for an Array.
    static Entry of(std::string name, const Value &value, ValueType type,
                    ValueType itemType = ValueType::String);
    static Entry ofTexts(std::string name, std::span<const std::string> texts);
    static Entry ofFloats(std::string name, std::span<const float> numbers);
    static Entry ofIntegers(std::string name, std::span<const std::int32_t> numbers);

    /// For an Array.
    ValueType itemType() const;
    /// A float32 is the shortest decimal that reads back as it: 1e-05, not 9.99999974e-06.
    Value value() const;
    /// Throws Error unless it is an array of strings.
    std::vector<std::string> texts() const;
};

/// A file's key-value pairs, in order.
class Entries {
public:
    const std::vector<Entry> &all() const { return m_all; }
    /// Null when it is absent.
    const Entry *find(std::string_view name) const;
    /// A null value when it is absent.
    Value value(std::string_view name) const;
    /// Empty when it is absent or no string.
    std::string text(std::string_view name) const;
    /// Nothing when it is absent or no whole number.
    std::optional<std::int64_t> integer(std::string_view name) const;

    /// Replaces one of that name in its place.
    void set(Entry entry);
    void setText(std::string name, std::string_view text);
    void setCount(std::string name, std::int64_t count);
    void setFlag(std::string name, bool flag);
    void remove(std::string_view name);

private:
    std::vector<Entry> m_all;
    std::unordered_map<std::string, std::size_t> m_positions;
};

/// The NativeData of a tree's top, for the writer.
NativePtr nativeEntries(std::function<std::shared_ptr<const Entries>()> get);
/// Those of a GGUF file, whose header is read again for them, or of an output. Null for another checkpoint.
std::shared_ptr<const Entries> entriesOf(const Checkpoint &checkpoint);

void appendString(std::string &out, std::string_view text);

} // namespace tensorgraft::gguf
