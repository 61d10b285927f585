#include "core/engine/receipt.h"

#include "core/io/directory.h"
#include "core/io/file.h"

#include <array>
#include <sys/xattr.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

constexpr const char *attribute = "user.tensorgraft.receipt";
constexpr std::int64_t mostBytes = 64;

} // namespace

Receipt::Receipt(ShareFolder &shares, std::vector<std::string> files)
    : m_shares(shares), m_files(std::move(files))
{
}

std::string Receipt::textFor(const fs::path &folder) const
{
    // NFS forgets which names were absent from a folder when that is opened.
    std::set<fs::path> opened{folder.parent_path(), folder};
    for (const std::string &file : m_files)
        opened.insert((folder / file).parent_path());
    for (const fs::path &one : opened)
        syncFolder(one);

    Value::List versions;
    for (const std::string &file : m_files) {
        const std::optional<FileStamp> stamp = FileStamp::of(folder / file);
        if (!stamp)
            return {};
        versions.emplace_back(Value::List{stamp->size, stamp->modifiedNanoseconds});
    }
    return JobIdentity{{{"job", m_shares.digest()}, {"files", std::move(versions)}}}.digest();
}

std::string Receipt::carried() const
{
    std::array<char, mostBytes> text{};
    const ssize_t length =
        ::getxattr((m_shares.output() / m_files.front()).c_str(), attribute, text.data(), text.size());
    return {text.data(), static_cast<std::size_t>(std::max<ssize_t>(length, 0))};
}

std::string Receipt::spare() const
{
    syncFolder(m_shares.path());
    try {
        return readSmallFile(m_shares.receipt(), mostBytes);
    } catch (const FileError &) {
        return {};
    }
}

void Receipt::issue(const fs::path &folder) const
{
    const std::string text = textFor(folder);
    if (text.empty())
        throw FileError(folder.string(), "a file has gone from it");
    m_shares.put(m_shares.receipt(), text);
    ::setxattr((folder / m_files.front()).c_str(), attribute, text.data(), text.size(), 0);
}

bool Receipt::isValid() const
{
    const std::string text = textFor(m_shares.output());
    return !text.empty() && (spare() == text || carried() == text);
}

void Receipt::dropSpare() const
{
    if (const std::string text = carried(); !text.empty() && spare() == text) {
        ::unlink(m_shares.receipt().c_str());
        ::rmdir(m_shares.path().c_str());
    }
}

} // namespace tensorgraft
