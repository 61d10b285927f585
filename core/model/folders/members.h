#pragma once

#include "core/io/folder.h"

namespace tensorgraft {

/// A part of a diffusers pipeline, or a module of sentence-transformers.
struct Member {
    /// "unet/", or empty for the top.
    std::string prefix;
    /// The library that lists it.
    std::string library;
    /// For a module: its class, unless that is one of the library's own.
    std::string ownClass;
};

/// Those that are there, in the order of their list. Throws FileError for a list that cannot be read, and for
/// a subfolder that leads out.
std::vector<Member> membersOf(const Folder &folder);
/// None where that fails: a file that is named does not depend on the lists beside it.
std::vector<Member> membersBeside(const Folder &folder);

} // namespace tensorgraft
