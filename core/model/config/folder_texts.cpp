#include "core/model/config/folder_texts.h"

#include "core/base/error.h"
#include "core/base/text.h"

#include <fmt/core.h>

namespace tensorgraft::config {

FolderTexts::FolderTexts(FolderPtr folder, std::string base, FileTexts &written, Diagnostics &diagnostics)
    : m_folder(std::move(folder)), m_base(std::move(base)), m_written(written), m_fromRecipe(written.size()),
      m_diagnostics(diagnostics)
{
}

std::string *FolderTexts::findWritten(const std::string &path) const
{
    for (std::size_t at = 0; at < m_written.size(); ++at) {
        if ((at < m_fromRecipe ? m_base : "") + m_written[at].first == path)
            return &m_written[at].second;
    }
    return nullptr;
}

bool FolderTexts::has(const std::string &path) const
{
    return findWritten(path) || (m_folder && !m_leftOut.contains(path) && m_folder->hasFile(path));
}

bool FolderTexts::isFromRecipe(const std::string &path) const
{
    return std::any_of(m_written.begin(), m_written.begin() + static_cast<std::ptrdiff_t>(m_fromRecipe),
                       [&](const auto &file) { return m_base + file.first == path; });
}

std::string FolderTexts::read(const std::string &path) const
{
    constexpr std::int64_t maxBytes = 256'000'000;
    const std::string *written = findWritten(path);
    return written ? *written : readSmallFile(m_folder->resolve(path), maxBytes);
}

void FolderTexts::write(const std::string &path, std::string text)
{
    if (std::string *written = findWritten(path))
        *written = std::move(text);
    else
        m_written.emplace_back(path, std::move(text));
}

ConfigFile *FolderTexts::open(const std::string &path)
{
    const auto [file, isNew] = m_opened.try_emplace(path);
    try {
        if (isNew && has(path))
            file->second.emplace(path, read(path), m_diagnostics);
    } catch (const Error &error) {
        tell(Diagnostic::Severity::Problem,
             fmt::format("{} cannot follow the tensors: {}", path, error.what()));
    }
    return file->second ? &*file->second : nullptr;
}

ConfigFile *FolderTexts::follower(const std::string &path)
{
    return isFromRecipe(path) ? nullptr : open(path);
}

void FolderTexts::close()
{
    for (const auto &[path, file] : m_opened) {
        try {
            if (std::optional<std::string> text = file ? file->rewritten() : std::nullopt)
                write(path, std::move(*text));
        } catch (const Error &error) {
            tell(Diagnostic::Severity::Problem, fmt::format("{}: {}", path, error.what()));
        }
    }
    m_opened.clear();
}

void FolderTexts::tell(Diagnostic::Severity severity, std::string message)
{
    m_diagnostics.push_back({severity, "config", std::move(message)});
}

} // namespace tensorgraft::config
