#pragma once

#include "core/recipe/expression.h"

#include <functional>

namespace tensorgraft {

/// What each capture took, in the order of the pattern.
using Bindings = std::vector<std::pair<std::string, std::string>>;

const std::string *findBinding(const Bindings &bindings, std::string_view name);

struct Capture {
    std::string name;
    /// `<x...>`
    bool crossesSegments = false;
    /// `<x:int>`
    bool digitsOnly = false;
    /// `<x:weight|bias>`
    std::vector<std::string> words;
};

/// A key with captures. Each capture takes at least one character, and as many as it can.
struct Pattern {
    /// A capture, an expression, or else plain text.
    struct Part {
        std::string text;
        std::optional<Capture> capture;
        std::optional<Expression> expression;
    };

    std::vector<Part> parts;

    /// A placeholder that is a bare name is a capture, unless `isConstant` knows the name. Throws Error.
    static Pattern parse(std::string_view text,
                         const std::function<bool(const std::string &)> &isConstant = {});

    std::vector<std::string> captureNames() const;
    const Capture *findCapture(std::string_view name) const;
    /// With its expressions evaluated to plain text.
    Pattern resolved(const Scope &scope) const;
    /// The expression that makes the key from the captures.
    Expression asTemplate() const;

    // The rest is for a pattern without expressions.

    /// The one key that it matches, when it has no captures.
    std::optional<std::string> asKey() const;
    /// How many characters are not captures.
    std::size_t plainLength() const;
    std::optional<Bindings> match(std::string_view key) const;
};

bool isIdentifier(std::string_view text);

} // namespace tensorgraft
