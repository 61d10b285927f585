#pragma once

#include "core/base/context.h"
#include "core/base/diagnostic_report.h"
#include "core/base/json_rows.h"

#include <chrono>
#include <functional>
#include <mutex>

// All that the commands print. Text from files is made printable here.
namespace tensorgraft::cli {

/// Results, to standard output.
void printLine(std::string_view line);
void printJson(const Value &report);
void printJson(const Value &report, const JsonRows &rows);
using Row = std::vector<std::string>;
/// Columns padded to their widest cell.
void printTable(const std::vector<Row> &rows);
/// For one too long to hold. Each row is asked for twice.
void printTable(std::size_t rowCount, const std::function<Row(std::size_t)> &rowAt);

/// "<label>: <message>", to standard error.
void printMessage(std::string_view label, std::string_view message);
/// `recipePath` goes before the line of those that have one. Of many of one kind, the first are printed.
void printDiagnostics(const Diagnostics &diagnostics, const std::string &recipePath);

/// On standard error: a bar on a terminal, and elsewhere a line every few seconds. Thread-safe.
class ProgressBar {
public:
    explicit ProgressBar(std::string label) : m_label(std::move(label)) {}
    ProgressBar(const ProgressBar &) = delete;
    ProgressBar &operator=(const ProgressBar &) = delete;
    ~ProgressBar();

    /// A context whose progress this shows, while it lives: in bytes, or else as a share `of` something.
    Context following(Context context, const std::string &of = {});

    void update(std::int64_t doneBytes, std::int64_t totalBytes);
    /// For what is not counted in bytes. `figures` stand before the time left.
    void update(std::int64_t done, std::int64_t total, const std::string &figures);

private:
    using Clock = std::chrono::steady_clock;

    void show(std::int64_t done, std::int64_t total,
              const std::function<std::string(double seconds)> &figures);

    std::string m_label;
    std::mutex m_mutex;
    Clock::time_point m_start = Clock::now();
    Clock::time_point m_lastShown = m_start;
    bool m_onScreen = false;
};

} // namespace tensorgraft::cli
