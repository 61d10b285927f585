#pragma once

#include "core/formats/containers/pickle/object.h"

// joblib pickles a description in the place of each array, and interrupts the pickle for the array itself.
namespace tensorgraft::pickle {

struct JoblibArray {
    const Object *type = nullptr;
    const Object *shape = nullptr;
    const Object *dtype = nullptr;
    bool isFortran = false;
    /// Then a whole pickle of the array follows, and otherwise its bytes.
    bool holdsObjects = false;
    /// Whether the bytes come after a byte that counts their padding, and that padding.
    bool isPadded = false;
    std::int64_t bytes = 0;
};

bool describesJoblibArray(const Object &object);
/// Throws Error for a broken description.
JoblibArray joblibArrayOf(const Object &description);

/// Before version 0.10, joblib put each array in a file of its own.
bool namesJoblibSideFile(const Object &object);

} // namespace tensorgraft::pickle
