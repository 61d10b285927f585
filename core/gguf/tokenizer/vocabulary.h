#pragma once

#include "core/formats/gguf/entries.h"

#include <map>

namespace tensorgraft::gguf {

/// By the numbers that GGUF and SentencePiece share.
enum class TokenType : std::uint8_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

/// What SentencePiece writes for a space.
constexpr std::string_view spaceMark = "▁";
/// No trainer makes longer pieces, and the work of cutting one everywhere grows with the square of its
/// length.
constexpr std::size_t longestPiece = 2048;

/// A tokenizer as GGUF holds it.
struct Vocabulary {
    /// One of `pre_tokenizers` in resources/gguf/tokenizers.yaml.
    const Value *definition = nullptr;
    std::vector<std::string> tokens;
    std::vector<TokenType> types;
    /// Of pieces, which merge in the order of these.
    std::vector<float> scores;
    /// Otherwise: two tokens with a space between them.
    std::vector<std::string> merges;
    /// By GGUF's word for the role: bos, eos, eot, unknown, padding…
    std::map<std::string, std::int64_t> roles;
    bool addsBos = false;
    bool addsEos = false;
    /// By name; the usual one is `default`.
    std::map<std::string, std::string> chatTemplates;

    /// Whether it is SentencePiece's kind, and not byte-level.
    bool hasPieces() const;
    /// Whether a token is looked for in the text before that is split.
    bool isAdded(std::size_t id) const;

    void writeTo(Entries &entries) const;
    /// Nothing for a file without a tokenizer. Throws Error for an unknown or damaged one.
    static std::optional<Vocabulary> of(const Entries &entries);
};

} // namespace tensorgraft::gguf
