#pragma once

#include "core/base/error.h"
#include "core/base/value.h"

#include <optional>

namespace tensorgraft {

constexpr int recipeFormatVersion = 1;

/// Says "<path>:<line>: <cause>".
class RecipeError : public FileError {
public:
    RecipeError(const std::string &path, int line, const std::string &cause)
        : FileError(line > 0 ? path + ":" + std::to_string(line) : path, cause), m_line(line), m_cause(cause)
    {
    }

    /// From 1; 0 when the error has no place.
    int line() const { return m_line; }
    const std::string &cause() const { return m_cause; }

private:
    int m_line;
    std::string m_cause;
};

/// One entry of a rule's `ops`.
struct OpStep {
    std::string name;
    /// A map by argument name, with `permute: [1, 0]` spelled out as `{order: [1, 0]}`; null for none.
    /// Text in it may hold placeholders.
    Value arguments;
    std::string when;
    int line = 0;
};

/// A rule as it is written: patterns and expressions are still text.
struct Rule {
    enum class Kind { Move, Drop, Keep, Init };

    Kind kind = Kind::Move;
    /// The patterns of `from`, `drop`, `keep` or `init`. Those of `from` must all match together; for the
    /// other three, each matches by itself.
    std::vector<std::string> from;
    /// Empty when the names stay.
    std::vector<std::string> to;
    /// Texts to replace in the key, each with its replacement, in this order.
    std::vector<std::pair<std::string, std::string>> rename;
    std::vector<OpStep> ops;
    std::string when;
    /// How many tensors it must match: a number or a placeholder; null for any.
    Value expect;
    bool also = false;
    bool optional = false;
    /// Why the rule may be wrong. It is a problem for as long as it stands.
    std::string doubt;
    /// For an `init` of a key that no target describes; otherwise null.
    Value shape;
    /// Written above the rule by formatRule(). Parsing leaves it empty: the recipe's text keeps comments.
    std::string comment;
    int line = 0;
};

/// A setting whose text may hold placeholders, and the line that it is on.
struct Setting {
    std::string name;
    Value value;
    int line = 0;
};

struct Requirement {
    std::string condition;
    std::string message;
    int line = 0;
};

/// The parsed form of a recipe's text. To change a recipe, patch `text` and parse it again.
struct Recipe {
    enum class Unmatched { Copy, Drop, Error };

    /// Without a byte-order mark, and with `\n` line ends.
    std::string text;
    /// For messages.
    std::string path = "recipe";
    /// Of what it does to tensors: comments, layout, `allow`, `doubt` and `former_hashes` do not change it.
    std::string hash;
    /// Those of earlier versions that gave the same outputs, so that their stamps still count.
    std::vector<std::string> formerHashes;

    std::string name;
    std::string description;
    /// A null default means that the user is asked when the param is needed.
    std::vector<Setting> params;
    /// The values that a param may have.
    std::vector<Setting> choices;
    /// Named expressions, evaluated where they are used.
    std::vector<Setting> lets;
    std::vector<Requirement> requirements;
    std::int64_t seed = 0;

    /// The first that exists is used; empty means detection.
    std::vector<std::string> sourceRoots;
    std::vector<std::string> targetRoots;
    /// One for each adapter among the sources, in their order. Empty for full strength.
    std::vector<double> strengths;
    std::vector<Rule> rules;
    Unmatched unmatched = Unmatched::Copy;
    /// The kinds of problem that only warn.
    std::vector<std::string> allow;

    struct Output {
        Setting dtype;
        Setting root;
        bool keepRest = false;
        /// Plain values by whole key.
        std::vector<Setting> values;
        /// Text beside the tensors; null removes an entry.
        std::vector<Setting> metadata;
        /// Files of a folder output: text as it is, anything else as JSON.
        std::vector<Setting> files;
        /// Fields of a folder's config; null removes one.
        std::vector<Setting> config;
        /// For a folder's tokenizer to gain.
        Setting tokens;
    } output;
};

/// Checks everything that needs no checkpoint: fields, ops, arguments, patterns, expressions.
/// Throws RecipeError.
Recipe parseRecipe(std::string_view text, const std::string &path = "recipe");

/// Reads a file, or else the built-in of that name.
Recipe loadRecipe(const std::string &fileOrName);
std::vector<std::string> builtInRecipeNames();

/// One YAML value, as `--set` takes it. Throws Error.
Value parseYamlValue(std::string_view text);

} // namespace tensorgraft
