#pragma once

#include "core/match/names/numbered_key.h"
#include "core/match/names/vocabulary.h"

#include <array>

namespace tensorgraft::matching {

/// What resources/match/conventions.yaml says about layouts, beyond the vocabulary. It explains each part.
struct Conventions {
    /// A kind of recurrent cell. A gate is known by its position here.
    struct CellKind {
        std::string name;
        Words gates;
        std::vector<Words> spellings;

        /// -1 when it has none of that name.
        std::int64_t gate(std::string_view wanted) const;
    };
    struct FusedCell {
        Words kernels;
        Words biases;
        std::string within;
        Layout layout = Layout::Unknown;
        /// At most one for each kind.
        std::vector<Numbers> orders;
        std::string resetFirst;
        bool hasDirections = false;
    };
    struct Recurrent {
        std::vector<CellKind> kinds;
        std::array<Words, 2> sides;
        Words filler;
        Words formula;
        Words backward;
        Words generic;
        std::vector<FusedCell> fused;

        /// Null when none has so many.
        const CellKind *kindWith(std::int64_t gates) const;
    };
    struct Framework {
        Words formats;
        Words keys;
    };
    struct Transposed {
        Framework keras;
        Framework flax;
        Words ordinary;
        Words suspect;
        Words usual;
    };
    struct Blocks {
        Words names;
        Words parts;
        bool isGated = false;
        bool isInNorm = false;
        std::string doubt;
        std::vector<Numbers> orders;
    };

    Recurrent recurrent;
    Transposed transposed;
    std::vector<Blocks> blocks;
    Words byHead;
    Words offsetBesideBias;
    Words distanceTables;
    Words madeUp;
};

/// Read on first use. Throws FileError when the file is missing or damaged.
const Conventions &conventions();

/// The runs of letters and digits in a name, in lower case, also cut where a capital follows a small letter.
Words piecesOf(std::string_view name);

/// Whether the text contains one of the parts.
bool hasAnyOf(std::string_view text, const Words &parts);

} // namespace tensorgraft::matching
