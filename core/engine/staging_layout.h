#pragma once

#include <string_view>

/// What a staging folder may hold. The next run reads from these names how far a killed one came.
namespace tensorgraft::staged {

/// The first thing there, and the last. It is a file, since network file systems share no lock on a folder.
constexpr std::string_view lock = "lock";
/// The new files.
constexpr std::string_view content = "output";

/// Made before `content` changes places with the output: a link whose text is the output's name.
constexpr std::string_view swapped = "swapped";

/// Second names for the old files, and a link that leads first to those and then to `content`.
constexpr std::string_view old = "old";
constexpr std::string_view pivot = "current";

/// Where old files go one by one; and its name once they all have, and the new ones follow.
constexpr std::string_view displacing = "displacing";
constexpr std::string_view displaced = "displaced";

} // namespace tensorgraft::staged
