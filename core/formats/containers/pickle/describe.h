#pragma once

#include "core/formats/containers/pickle/object.h"

namespace tensorgraft::pickle {

/// Much like Python's repr, but cut short.
std::string describe(const Object &object);
/// A tuple's items without the parentheses, and a lone string without its quotes.
std::string describeArguments(const Object &arguments);

/// The class of an Instance, as far as the pickle tells: "argparse.Namespace".
std::string classOf(const Object &instance);

} // namespace tensorgraft::pickle
