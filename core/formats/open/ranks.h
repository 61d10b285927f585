#pragma once

#include "core/formats/format.h"

// Tensor-parallel files: one for each rank, and nothing in them says how they belong together.
namespace tensorgraft {

/// A path with `<r>` in place of the rank. It writes two digits, or `<r:N>` that many.
class RankPattern {
public:
    /// Nothing for a path without that mark, or one that exists. Throws FileError for a malformed one.
    static std::optional<RankPattern> of(const std::string &path);

    const std::string &text() const { return m_text; }
    /// The folder that holds all ranks, with its slash; empty for the working directory.
    const std::string &top() const { return m_top; }
    /// From the top.
    std::string pathOf(std::int64_t rank) const;
    std::optional<std::int64_t> rankOf(std::string_view path) const;

    /// From the top, by rank: the files that are there, or that a rank's folder should have.
    std::multimap<std::int64_t, std::string> find() const;
    /// The full paths of ranks 0 to the last. Throws FileError for a gap, or when there are none.
    std::vector<std::string> files() const;

private:
    std::string m_text;
    std::string m_top;
    std::string m_before;
    std::string m_after;
    std::size_t m_digits = 2;
};

/// "rank3", under which a plan has that rank's keys.
std::string rankPrefix(std::int64_t rank);
std::optional<std::int64_t> rankOfPrefix(std::string_view prefix);

/// For a file that is named as a library names its ranks, the pattern of them all.
std::optional<RankPattern> ranksAround(const std::string &path);

/// The number of ranks that a rank's file states, or that its shapes tell where its layout is known.
std::optional<std::int64_t> rankCountIn(const Checkpoint &rank);

/// A problem, when the file is one of several ranks.
void addIfOneRank(Contents &found, const Input &input, const Checkpoint &checkpoint);
bool isAboutOneRank(const Finding &finding);

} // namespace tensorgraft
