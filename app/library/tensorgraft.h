#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

/// Opens, converts and compares neural-network checkpoints. Needs C++17.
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

/// Told the bytes done, from any thread but one at a time. Returning false cancels: the function then
/// throws, and an output is left as it was.
using Progress = std::function<bool(std::int64_t done, std::int64_t total)>;

struct Access;

class Checkpoint {
public:
    /// The whole keys of its tensors, in the file's order.
    std::vector<std::string> keys() const;
    /// Torch's name, such as "bfloat16".
    std::string dtype(const std::string &key) const;
    std::vector<std::int64_t> shape(const std::string &key) const;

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

private:
    friend Access;
    Report() = default;
    struct State;
    std::shared_ptr<const State> m_state;
};

class Plan {
public:
    Report report() const;

private:
    friend Access;
    Plan() = default;
    struct State;
    std::shared_ptr<const State> m_state;
};

/// A file or a folder, of any format. Reads headers only.
Checkpoint open(const std::string &path);

/// Reads no tensor data. Options: recipe, set, root, dtype, drop-layers, add-tokens, keep-rest, reverse; with
/// a target, target-root.
Plan plan(const Checkpoint &source, const Options &options = {});
Plan plan(const Checkpoint &source, const Checkpoint &target, const Options &options = {});

/// Writes the output whole, or with problems nothing. Options: force, dry-run, format, max-shard-size,
/// device.
[[nodiscard]] Report convert(const Plan &plan, const std::string &output, const Options &options = {},
                             const Progress &progress = {});

/// Options: recipe, set, root, target-root, atol, rtol, device.
[[nodiscard]] Report diff(const Checkpoint &a, const Checkpoint &b, const Options &options = {},
                          const Progress &progress = {});

/// Of the library in use, such as "0.1.0".
std::string version();

} // namespace tensorgraft::v1
#pragma GCC visibility pop
