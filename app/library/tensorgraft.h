#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

/// Opens, converts, compares and matches neural-network checkpoints. Needs C++17.
///
/// What the command line ends with status 2 (a bad option, an unreadable file, a failed write) is thrown as
/// std::runtime_error. What it ends with status 1 is a Report that is not ok. Objects are immutable, cheap
/// to copy, and safe to share between threads.
///
/// Later releases add to this namespace, and change nothing in it.
#pragma GCC visibility push(default)
namespace tensorgraft::v1 {

/// An option of the command line, without its dashes: {"dtype", "bfloat16"}, or for a flag {"force"}.
/// One that the function does not take is an error.
struct Option {
    std::string name;
    std::string value = {};
};
using Options = std::vector<Option>;

/// Told the bytes done, or for models the layers or samples, from any thread but one at a time. Returning
/// false cancels: the function then throws, and an output is left as it was.
using Progress = std::function<bool(std::int64_t done, std::int64_t total)>;

struct Access;

class Checkpoint {
public:
    /// The whole keys of its tensors, in the file's order.
    std::vector<std::string> keys() const;
    /// Torch's name, such as "bfloat16".
    std::string dtype(const std::string &key) const;
    std::vector<std::int64_t> shape(const std::string &key) const;

    /// Its elements, row-major and little-endian. A problem with them, such as a failed checksum, is thrown.
    std::vector<std::byte> bytes(const std::string &key) const;
    /// The same of `count` elements from `first`, without reading the rest.
    std::vector<std::byte> bytes(const std::string &key, std::int64_t first, std::int64_t count) const;
    /// Its elements, of any real dtype, as floats.
    std::vector<float> floats(const std::string &key) const;

private:
    friend Access;
    Checkpoint() = default;
    struct State;
    std::shared_ptr<const State> m_state;
};

class Report {
public:
    /// Whether the command line would exit with status 0.
    bool ok() const;
    /// A line for each problem, warning and note: "problem: ...".
    std::string messages() const;
    /// What the command prints with --json. For a plan: its problems, warnings and notes.
    std::string json() const;
    /// The YAML that match(), prove() or port() found, also when it is not ok; otherwise empty.
    std::string recipe() const;

private:
    friend Access;
    Report() = default;
    struct State;
    std::shared_ptr<const State> m_state;
};

class Plan {
public:
    Report report() const;
    /// The tensors that convert() would write, by keys relative to the root. Each is computed when it is
    /// read. Throws when the plan has problems.
    Checkpoint output() const;

private:
    friend Access;
    Plan() = default;
    struct State;
    std::shared_ptr<const State> m_state;
};

/// One of several. With a name, its keys appear under `name/`. An adapter without one is merged into the
/// first.
struct Source {
    Checkpoint checkpoint;
    std::string name = {};
};

/// A file or a folder, of any format. Reads headers only.
Checkpoint open(const std::string &path);

/// Reads no tensor data. Options: recipe, set, root, dtype, drop-layers, add-tokens, keep-rest, reverse,
/// allow; with a target, target-root.
Plan plan(const Checkpoint &source, const Options &options = {});
Plan plan(const Checkpoint &source, const Checkpoint &target, const Options &options = {});
Plan plan(const std::vector<Source> &sources, const Options &options = {});
Plan plan(const std::vector<Source> &sources, const Checkpoint &target, const Options &options = {});

/// Writes the output whole, or with problems nothing. Options: force, dry-run, format, max-shard-size,
/// device.
[[nodiscard]] Report convert(const Plan &plan, const std::string &output, const Options &options = {},
                             const Progress &progress = {});

/// Options: recipe, set, root, target-root, atol, rtol, device, allow.
[[nodiscard]] Report diff(const Checkpoint &a, const Checkpoint &b, const Options &options = {},
                          const Progress &progress = {});

/// Finds the recipe that fills the target. Options: output, force, root, target-root, values, allow.
[[nodiscard]] Report match(const Checkpoint &source, const Checkpoint &target, const Options &options = {},
                           const Progress &progress = {});

// These run the code of models, which are named as on the command line, in a process of their own.

/// `match --prove`. Options: those of match(); teacher, student, input, prompt, seed, time-limit, variant,
/// device, python, trust-remote-code.
[[nodiscard]] Report prove(const std::string &source, const std::string &target, const Options &options = {},
                           const Progress &progress = {});

/// Writes the output only when it is proved. Options: those of prove() but output; save-recipe, dtype,
/// format, max-shard-size.
[[nodiscard]] Report port(const std::string &source, const std::string &target, const std::string &output,
                          const Options &options = {}, const Progress &progress = {});

/// Options: teacher-weights, teacher-root, teacher-output, the same for the student, input, input-key,
/// input-shape, student-input, student-input-key, prompt, seed, batch-size, atol, rtol, time-limit, device,
/// python, trust-remote-code, allow.
[[nodiscard]] Report verify(const std::string &teacher, const std::string &student,
                            const Options &options = {}, const Progress &progress = {});

/// Of the library in use, such as "0.1.0".
std::string version();

} // namespace tensorgraft::v1
#pragma GCC visibility pop
