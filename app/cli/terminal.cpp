#include "app/cli/terminal.h"

#include "core/base/json.h"
#include "core/base/text.h"

#include <fmt/core.h>

#include <cstdio>
#include <map>
#include <unistd.h>

namespace tensorgraft::cli {
namespace {

constexpr const char *eraseLine = "\r\x1b[K";

bool showsBar()
{
    static const bool isTerminal = ::isatty(STDERR_FILENO) != 0;
    return isTerminal;
}

void put(std::FILE *stream, std::string_view text)
{
    std::fwrite(text.data(), 1, text.size(), stream);
}

std::size_t widthOf(std::string_view text)
{
    return std::ranges::count_if(text, [](unsigned char c) { return (c & 0xc0U) != 0x80; });
}

} // namespace

void printLine(std::string_view line)
{
    put(stdout, printable(line) + '\n');
}

void printJson(const Value &report)
{
    writeJson(report, JsonLayout::Indented, [](std::string_view piece) { put(stdout, piece); });
    put(stdout, "\n");
}

void printJson(const Value &report, const JsonRows &rows)
{
    writeJson(report, rows, [](std::string_view piece) { put(stdout, piece); });
    put(stdout, "\n");
}

void printTable(std::size_t rowCount, const std::function<Row(std::size_t)> &rowAt)
{
    // One freak key should not push every other row off the screen.
    constexpr std::size_t widestColumn = 90;
    std::vector<std::size_t> widths;
    for (std::size_t at = 0; at < rowCount; ++at) {
        const Row row = rowAt(at);
        widths.resize(std::max(widths.size(), row.size()));
        for (std::size_t i = 0; i < row.size(); ++i)
            widths[i] = std::max(widths[i], std::min(widthOf(row[i]), widestColumn));
    }
    std::string line;
    for (std::size_t at = 0; at < rowCount; ++at) {
        const Row row = rowAt(at);
        line.clear();
        for (std::size_t i = 0; i < row.size(); ++i)
            line.append(row[i]).append(2 + widths[i] - std::min(widths[i], widthOf(row[i])), ' ');
        printLine(std::string_view(line).substr(0, line.find_last_not_of(' ') + 1));
    }
}

void printTable(const std::vector<Row> &rows)
{
    printTable(rows.size(), [&](std::size_t at) { return rows[at]; });
}

void printMessage(std::string_view label, std::string_view message)
{
    std::fflush(stdout);
    put(stderr, fmt::format("{}{}: {}\n", showsBar() ? eraseLine : "", label, printable(message)));
}

void printDiagnostics(const Diagnostics &diagnostics, const std::string &recipePath)
{
    // Hundreds of one kind would push the others off the screen.
    constexpr std::int64_t mostOfAKind = 12;
    using Kind = std::pair<Diagnostic::Severity, std::string>;
    std::map<Kind, std::int64_t> totals;
    for (const Diagnostic &diagnostic : diagnostics)
        ++totals[{diagnostic.severity, diagnostic.kind}];
    std::map<Kind, std::int64_t> seen;
    for (const Diagnostic &diagnostic : diagnostics) {
        const Kind kind{diagnostic.severity, diagnostic.kind};
        const std::int64_t place = ++seen[kind];
        const std::string label = severityName(diagnostic.severity);
        if (place < mostOfAKind || totals[kind] == mostOfAKind) {
            const std::string where =
                diagnostic.line > 0 ? fmt::format("{}:{}: ", recipePath, diagnostic.line) : "";
            printMessage(label, where + diagnostic.message);
        } else if (place == mostOfAKind) {
            printMessage(label, fmt::format("{} more of the kind '{}'; --json lists them all",
                                            totals[kind] - place + 1, diagnostic.kind));
        }
    }
}

ProgressBar::~ProgressBar()
{
    if (m_onScreen)
        put(stderr, eraseLine);
}

Context ProgressBar::following(Context context, const std::string &of)
{
    context.onProgress = [this, of](std::int64_t done, std::int64_t total) {
        if (of.empty())
            update(done, total);
        else
            update(done, total, of);
    };
    return context;
}

void ProgressBar::update(std::int64_t doneBytes, std::int64_t totalBytes)
{
    show(doneBytes, totalBytes, [&](double seconds) {
        return fmt::format("of {}, {}/s", formatBytes(totalBytes),
                           formatBytes(static_cast<std::int64_t>(static_cast<double>(doneBytes) / seconds)));
    });
}

void ProgressBar::update(std::int64_t done, std::int64_t total, const std::string &figures)
{
    show(done, total, [&](double /*seconds*/) { return figures; });
}

void ProgressBar::show(std::int64_t done, std::int64_t total,
                       const std::function<std::string(double seconds)> &figures)
{
    using namespace std::chrono_literals;
    const std::scoped_lock lock(m_mutex);
    const Clock::time_point now = Clock::now();
    const bool isDue = showsBar() ? !m_onScreen || now - m_lastShown >= 100ms : now - m_lastShown >= 5s;
    if (!isDue || done <= 0 || total <= 0)
        return;
    m_lastShown = now;
    const double fraction = std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
    const double seconds = std::max(std::chrono::duration<double>(now - m_start).count(), 1e-3);
    const std::string text = fmt::format("{:3.0f}% {}, {:.0f} s left", 100 * fraction, figures(seconds),
                                         seconds / fraction - seconds);
    constexpr std::size_t barWidth = 20;
    m_onScreen = showsBar();
    put(stderr, m_onScreen ? fmt::format("{}{} [{:<{}}] {}", eraseLine, m_label,
                                         std::string(static_cast<std::size_t>(fraction * barWidth), '#'),
                                         barWidth, text)
                           : fmt::format("{}: {}\n", m_label, text));
}

} // namespace tensorgraft::cli
