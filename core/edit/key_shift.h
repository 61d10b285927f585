#pragma once

#include "core/base/value.h"

#include <optional>

namespace tensorgraft {

/// What another root does to the keys of one side: they gain or lose a prefix.
class KeyShift {
public:
    /// How far to follow keys through an expression.
    enum class Reach {
        /// Keys that are spelled out as arguments: `shape('fc.weight')`.
        Literals,
        /// Every key that goes into a function or comes out of one, and `source.key`.
        All,
    };

    /// The keys of one file. With several sources, those of some start with a `name/` that stays in front.
    struct File {
        std::string name;
        std::string gained;
        std::string lost;
    };

    KeyShift() = default;
    explicit KeyShift(std::vector<File> files) : m_files(std::move(files)) {}
    /// From the prefixes of two roots. A root beside the old one has the same keys.
    static File between(std::string_view before, std::string_view after);

    bool changesKeys() const;
    /// Empty for one that the new root does not hold.
    std::optional<std::string> key(std::string_view old) const;
    /// For a pattern, or a template with placeholders.
    std::optional<std::string> pattern(std::string_view old) const;
    /// `isTarget` says which side's functions and names this shift is for.
    std::string expression(std::string_view old, bool isTarget, Reach reach) const;

private:
    File fileOf(std::string_view key) const;
    std::string argument(std::string_view old, Reach reach) const;

    std::vector<File> m_files;
};

} // namespace tensorgraft
