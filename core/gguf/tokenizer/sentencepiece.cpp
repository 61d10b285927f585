// A ModelProto: 1 the pieces (1 text, 2 score, 3 type), 2 the trainer's settings, 3 the normaliser's.
#include "core/base/text.h"
#include "core/formats/containers/protobuf.h"
#include "core/gguf/tokenizer/base_vocabulary.h"
#include "core/gguf/tokenizer/definitions.h"

#include <fmt/core.h>

#include <array>

namespace tensorgraft::gguf {
namespace {

using protobuf::forEachField;
using protobuf::Span;
using protobuf::WireField;

/// With the schema's defaults.
struct PieceSettings {
    bool isBpe = false;
    bool fallsBackOnBytes = false;
    bool marksEnds = false;
    std::map<std::string, std::int64_t> roles = {{"unknown", 0}, {"bos", 1}, {"eos", 2}};
    std::string normaliser;
    bool normalises = false;
    bool addsSpace = true;
    bool mergesSpaces = true;
};

void readPiece(FieldReader &in, Span span, Vocabulary &vocabulary)
{
    std::string text;
    float score = 0;
    TokenType type = TokenType::Normal;
    forEachField(in, span, [&](const WireField &field) {
        if (field.holdsBytes(1)) {
            text = protobuf::textAt(in, field.span);
        } else if (field.number == 2 && field.wire == protobuf::Wire::Fixed32) {
            in.seek(field.span.begin);
            score = in.number<float>();
        } else if (field.holdsInteger(3) && field.integer >= 1 && field.integer <= 6) {
            type = static_cast<TokenType>(field.integer);
        }
    });
    placeToken(vocabulary, std::ssize(vocabulary.tokens),
               type == TokenType::UserDefined ? withSpaces(text) : text, type);
    vocabulary.scores.push_back(score);
}

void readTrainer(FieldReader &in, Span span, PieceSettings &settings)
{
    forEachField(in, span, [&](const WireField &field) {
        constexpr std::array roles = {"unknown", "bos", "eos", "padding"};
        if (field.holdsInteger(3))
            settings.isBpe = field.integer == 2;
        else if (field.holdsInteger(24))
            settings.marksEnds = field.integer != 0;
        else if (field.holdsInteger(35))
            settings.fallsBackOnBytes = field.integer != 0;
        else if (field.wire == protobuf::Wire::Varint && field.number >= 40 && field.number <= 43)
            settings.roles[roles.at(field.number - 40)] = field.integer;
    });
}

void readNormaliser(FieldReader &in, Span span, PieceSettings &settings)
{
    forEachField(in, span, [&](const WireField &field) {
        if (field.holdsBytes(1))
            settings.normaliser = protobuf::textAt(in, field.span);
        else if (field.holdsBytes(2))
            settings.normalises = field.span.size() > 0;
        else if (field.holdsInteger(3))
            settings.addsSpace = field.integer != 0;
        else if (field.holdsInteger(4))
            settings.mergesSpaces = field.integer != 0;
    });
}

} // namespace

BaseVocabulary readSentencePiece(const FolderSource &folder, const Value &settings, Diagnostics &diagnostics)
{
    const std::string bytes = folder.read("tokenizer.model");
    if (!bytes.starts_with('\n'))
        throw Error("it is no SentencePiece model; save the tokenizer with transformers, which writes a "
                    "tokenizer.json");
    FieldReader in(bytesInMemory("tokenizer.model", bytes));
    BaseVocabulary base;
    PieceSettings own;
    forEachField(in, {0, std::ssize(bytes)}, [&](const WireField &field) {
        if (field.holdsBytes(1))
            readPiece(in, field.span, base.vocabulary);
        else if (field.holdsBytes(2))
            readTrainer(in, field.span, own);
        else if (field.holdsBytes(3))
            readNormaliser(in, field.span, own);
    });
    if (!own.isBpe || !own.fallsBackOnBytes || own.marksEnds) {
        throw Error(!own.isBpe      ? "its model_type is not BPE, the only one that is known"
                    : own.marksEnds ? "llama.cpp has no tokenizer with treat_whitespace_as_suffix"
                                    : "it has no byte_fallback, without which llama.cpp fails at an unknown "
                                      "character");
    }
    if (own.normalises || own.mergesSpaces) {
        diagnostics.push_back(
            {Diagnostic::Severity::Problem, "config",
             fmt::format(
                 "tokenizer.model has {}, which llama.cpp would skip, so that some texts get other tokens",
                 own.normalises ? fmt::format("the normalisation '{}'", printable(own.normaliser))
                                : "remove_extra_whitespaces")});
    }
    const Value *prefix = settings.find("add_prefix_space");
    const Value *legacy = settings.find("legacy");
    base.vocabulary.definition =
        &definitionNamed("llama", "", legacy && *legacy == Value(false) ? "metaspace-first" : "",
                         prefix && prefix->isBool() ? prefix->asBool() : own.addsSpace);
    std::erase_if(own.roles, [](const auto &role) { return role.second < 0; });
    base.vocabulary.roles = own.roles;
    return base;
}

} // namespace tensorgraft::gguf
