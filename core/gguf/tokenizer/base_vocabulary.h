#pragma once

#include "core/gguf/folder_source.h"
#include "core/gguf/tokenizer/vocabulary.h"

// The three ways in which a folder holds a tokenizer's own tokens. Each throws Error for what llama.cpp has
// no tokenizer for.
namespace tensorgraft::gguf {

struct BaseVocabulary {
    /// An id that no token has yet is Unused, with an empty text.
    Vocabulary vocabulary;
    /// As tokenizer.json lists them.
    Value::List addedTokens;
    /// Pieces that are never merged with their neighbours, though no added tokens.
    std::vector<std::int64_t> isolated;
    /// Whether the file itself settles what is added around a text.
    bool settlesEnds = false;
};

/// No id is larger, so that a damaged file cannot ask for all memory.
constexpr std::int64_t mostTokens = 4'000'000;
/// That of a piece which no merge makes.
constexpr float unmergedScore = -1e10F;

BaseVocabulary readTokenizerJson(const FolderSource &folder);
/// Throws Error where llama.cpp, which joins any two pieces to a third, would make one that no merge makes.
void checkUnmergedPieces(const Vocabulary &vocabulary);
/// vocab.json and merges.txt, which leave the rest to the tokenizer's class.
BaseVocabulary readVocabAndMerges(const FolderSource &folder, const Value &settings);
/// tokenizer.model. A normalisation that llama.cpp would skip is a problem.
BaseVocabulary readSentencePiece(const FolderSource &folder, const Value &settings, Diagnostics &diagnostics);

/// Throws Error for an impossible id.
void placeToken(Vocabulary &vocabulary, std::int64_t id, std::string_view text, TokenType type);
/// With a space for each space mark, as llama.cpp looks for added tokens in the plain text.
std::string withSpaces(std::string text);

} // namespace tensorgraft::gguf
