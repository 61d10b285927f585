#pragma once

#include "core/base/error.h"
#include "core/compute/learner.h"
#include "core/compute/op_traits.h"

#include <memory>

// What passes between the program and the LibTorch module. The module links nothing of the core, so only
// what headers define can be used on both sides.
namespace tensorgraft::compute {

/// Row-major float32 or float64 elements that the caller owns.
struct Array {
    DType dtype;
    Shape shape;
    const std::byte *data;
};

struct Interpolation {
    enum class Mode { Nearest, NearestExact, Linear, Cubic, Area };

    Mode mode = Mode::Cubic;
    bool alignCorners = false;
    bool antialias = false;
};

enum class Function {
    // Element-wise; a second operand of rank 0 stands for every element.
    Add,
    Subtract,
    Multiply,
    Divide,
    Negate,
    Exp,
    Log,
    SquareRoot,
    /// [a, n, b] to [a, b].
    SumMiddleAxis,
    MatrixProduct,
    /// A, [m, n], and B, [n, k], to the transpose of A times A times B.
    GramProduct,
    PseudoInverse,
    /// The thin SVD of [m, n], where m >= n: the m rows of U, one row of singular values, and the n rows of
    /// V.
    SingularValues,
    /// [channels, 2 or 3 grid axes] to the result's grid.
    Interpolate,
};

struct Task {
    Function function;
    std::vector<Array> inputs;
    /// Of the result, which has the dtype of the inputs.
    Shape shape;
    Interpolation interpolation;
};

class GpuOutOfMemory : public Error {
public:
    using Error::Error;
};

/// In place of a GPU's index.
constexpr int onCpu = -1;

/// Thread-safe.
class Module {
public:
    virtual ~Module() = default;

    virtual std::string version() const = 0;
    /// Loads LibTorch's CUDA half, where there is a driver. Call it before anything is computed, or never.
    virtual void loadCuda() const = 0;
    /// The names of the GPUs that the driver lists.
    virtual std::vector<std::string> gpus() const = 0;
    /// Tries to compute on that GPU; empty when it works.
    virtual std::string whyUnusable(int gpu) const = 0;
    /// Uses the calling thread alone, so that no result depends on the number of cores. Throws Error.
    virtual void run(const Task &task, int gpu, std::byte *out) const = 0;
    /// Puts a TorchScript file on that device, wherever it was saved. This runs code from the file.
    virtual std::unique_ptr<Script> load(const std::string &path, int gpu) const = 0;
    virtual std::unique_ptr<Interpreter> interpreter(int gpu) const = 0;
    virtual std::unique_ptr<Learner> learner(const Optimisation &how, int gpu) const = 0;
    /// Throws Error for an op that an Interpreter would not run.
    virtual OpTraits traitsOf(const std::string &op) const = 0;
};

} // namespace tensorgraft::compute

/// The module's one exported symbol. The Module lives as long as the process.
extern "C" [[gnu::visibility("default")]] const tensorgraft::compute::Module *tensorgraftComputeModule();
