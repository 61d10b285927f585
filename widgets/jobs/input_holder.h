#pragma once

namespace tensorgraft {

namespace jobs {
struct InputFiles;
}

/// A window that has files open. A widget in it asks which, so that an export never replaces one.
class InputHolder {
public:
    virtual ~InputHolder() = default;
    virtual jobs::InputFiles inputFiles() const = 0;
};

} // namespace tensorgraft
