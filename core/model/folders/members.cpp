#include "core/model/folders/members.h"

#include "core/formats/open/libraries.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

class Members {
public:
    explicit Members(const Folder &folder) : m_folder(folder) {}

    void addPipeline(const Value &index)
    {
        for (const Field &field : index.asMap()) {
            // A part is listed as its library and its class, which are null when it is left out.
            const Value &entry = field.value;
            if (field.name.starts_with('_') || !entry.isList() || entry.asList().size() < 2 ||
                !entry.asList()[0].isText() || !entry.asList()[1].isText())
                continue;
            // Without a subfolder, it is loaded from the top.
            if (!add(field.name, {.library = "diffusers"}))
                add("", {.library = "diffusers"});
            // A list of networks is saved under numbered names.
            for (int number = 1; add(fmt::format("{}_{}", field.name, number), {.library = "diffusers"});)
                ++number;
        }
    }

    void addModule(const std::string &path, const std::string &type)
    {
        const bool isBuiltIn = type.starts_with("sentence_transformers.");
        const std::size_t before = m_members.size();
        add(path, {.library = "sentence-transformers", .ownClass = isBuiltIn ? "" : type});
        if (m_members.size() == before)
            return;
        const std::string prefix = m_members.back().prefix;
        for (const std::string &name : folderList("module_routers")) {
            const Value router = configOrNull(m_folder, prefix + name);
            if (!router.find("structure") || !router.find("types"))
                continue;
            for (const Field &routed : router.at("types").asMap())
                addModule(prefix + routed.name, routed.value.asText());
        }
    }

    std::vector<Member> take() { return std::move(m_members); }

private:
    /// Whether it is there.
    bool add(const std::string &path, Member member)
    {
        if (!m_folder.hasFolder(path))
            return false;
        const fs::path normal = (fs::path(".") / path / "").lexically_normal();
        member.prefix = normal == "." ? "" : normal.string();
        if (!member.prefix.empty())
            m_folder.resolve(member.prefix);
        if (std::ranges::count(m_members, member.prefix, &Member::prefix) == 0)
            m_members.push_back(std::move(member));
        return true;
    }

    const Folder &m_folder;
    std::vector<Member> m_members;
};

} // namespace

std::vector<Member> membersOf(const Folder &folder)
{
    Members members(folder);
    const auto forEach = [&](std::string_view entry, const auto &use) {
        for (const std::string &name : folderList(entry)) {
            try {
                if (folder.hasFile(name))
                    use(readConfig(folder, name));
            } catch (const FileError &) {
                throw;
            } catch (const Error &error) {
                throw FileError((fs::path(folder.path()) / name).string(), error.what());
            }
        }
    };
    // Other programs have files of these names too.
    forEach("pipeline_indexes", [&](const Value &index) {
        if (index.find("_class_name"))
            members.addPipeline(index);
    });
    forEach("module_lists", [&](const Value &list) {
        for (const Value &module : list.isList() ? list.asList() : Value::List()) {
            if (module.find("path") && module.find("type"))
                members.addModule(module.at("path").asText(), module.at("type").asText());
        }
    });
    return members.take();
}

std::vector<Member> membersBeside(const Folder &folder)
{
    try {
        return membersOf(folder);
    } catch (const Error &) {
        return {};
    }
}

} // namespace tensorgraft
