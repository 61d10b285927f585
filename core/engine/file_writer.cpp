#include "core/engine/file_writer.h"

#include "core/formats/format.h"
#include "core/formats/output_file.h"
#include "core/io/access.h"
#include "core/io/file.h"
#include "core/tensor/stored.h"

#include <sys/stat.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

void copyMode(const std::string &from, const std::string &to, fs::perms added = fs::perms::none)
{
    std::error_code absent;
    const fs::file_status status = fs::status(from, absent);
    if (absent)
        return;
    // A folder hands on the group of the one that it is made in.
    added |= fs::status(to, absent).permissions() & fs::perms::set_gid;
    setMode(to, static_cast<unsigned>((status.permissions() & fs::perms::all) | added));
}

/// As one tensor of bytes, so that a large file is copied as fast as weights are, and can be cancelled.
void copyFile(const std::string &path, OutputFile &out)
{
    const FilePtr file = File::open(path);
    out.writeTensors({{path, rawTensor(file, 0, DType::UInt8, {file->size()}, "its content")}});
    file->stamp().requireUnchanged();
}

std::int64_t tensorBytesOf(const Checkpoint &content)
{
    std::int64_t bytes = 0;
    for (const Item &item : content.items())
        bytes = std::min(bytes + (item.isTensor() ? item.tensor()->bytes() : 0), INT64_MAX / 4);
    return bytes;
}

PendingFile textFile(std::string path, std::string text, std::string original = {})
{
    const std::int64_t bytes = std::ssize(text);
    return {std::move(path), [text = std::move(text)](OutputFile &file) { file.write(0, text); }, bytes,
            std::move(original)};
}

} // namespace

std::vector<PendingFile> filesOf(const FolderOutput &folder)
{
    std::vector<PendingFile> files;
    for (const ComponentOutput &component : folder.components) {
        for (const Shard &shard : component.shards)
            files.push_back({component.prefix + shard.fileName,
                             [&](OutputFile &file) { component.format->write(*shard.content, file); },
                             tensorBytesOf(*shard.content)});
        if (component.shards.size() > 1)
            files.push_back(
                textFile(component.prefix + component.name + ".index.json", shardIndex(component.shards)));
    }
    for (const FolderFile &entry : folder.files) {
        if (const auto text = folder.texts.find(entry.path); text != folder.texts.end())
            files.push_back(textFile(entry.path, text->second, entry.from));
        else if (entry.action == FolderFile::Action::Copied && !entry.path.ends_with('/'))
            files.push_back({entry.path, [&](OutputFile &file) { copyFile(entry.from, file); },
                             FileStamp::of(entry.from).value_or(FileStamp()).size, entry.from});
    }
    return files;
}

void makeSubfolders(const FolderOutput &folder, const fs::path &top, const std::string &shownTop)
{
    for (const std::string &subfolder : folder.subfolders()) {
        if (::mkdir((top / subfolder).c_str(), 0777) != 0)
            throwSystemError(shownTop + subfolder, "create it");
        // Its files are still to be written, and one day replaced.
        if (!folder.origin.empty())
            copyMode(folder.origin + subfolder, top / subfolder, fs::perms::owner_all);
    }
}

void FileWriter::write(const PendingFile &file, const std::string &place, const std::string &shownPath)
{
    Context context = m_context;
    context.onProgress = [this, before = m_done](std::int64_t done, std::int64_t /*total*/) {
        m_done = std::min(before + done, m_total);
        m_context.progress(m_done, m_total);
    };
    OutputFile out(place, shownPath, std::move(context));
    try {
        file.fill(out);
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw FileError(shownPath, error.what());
    }
    copyMode(file.original, place);
    out.sync();
    m_files.push_back(shownPath);
}

std::vector<std::string> FileWriter::finish()
{
    m_context.progress(m_total, m_total);
    return std::move(m_files);
}

} // namespace tensorgraft
