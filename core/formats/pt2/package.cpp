#include "core/formats/pt2/package.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/pt2/graph_reader.h"
#include "core/formats/pt2/schema.h"
#include "core/formats/pytorch/archive.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace tensorgraft::pt2 {
namespace {

using Testing = ZipArchive::Testing;

constexpr std::string_view marker = "archive_format";
/// What torch 2.7 and earlier wrote in place of a package.
constexpr std::string_view earlyGraph = "serialized_exported_program.json";

std::optional<std::string> folderOf(const ZipArchive &zip)
{
    for (const ZipMember &member : zip.members()) {
        const std::size_t start = member.name.rfind('/') + 1;
        if (std::string_view(member.name).substr(start) == marker)
            return member.name.substr(0, start);
    }
    return std::nullopt;
}

/// Makes the tensors of a list, with one object for those that are tied.
class TensorMaker {
public:
    TensorMaker(const ZipArchive &zip, std::string folder, ByteOrder order, const Value::Map &entries)
        : m_zip(zip), m_folder(std::move(folder)), m_order(order)
    {
        for (const Field &entry : entries)
            ++m_members[entry.value.at("path_name").asText()].views;
    }

    TensorPtr tensorOf(const Value &entry)
    {
        const std::string &name = entry.at("path_name").asText();
        const Value &meta = entry.at("tensor_meta");
        const DType dtype = dtypeNumbered(meta.at("dtype").asInteger());
        const Shape shape = sizesOf(meta.at("sizes"));
        if (entry.at("use_pickle").asBool())
            return shapeOnlyTensor(dtype, shape,
                                   "it is a pickled subclass of Tensor, which only its library reads");

        Member &member = m_members[name];
        // Of several views some may be dropped, and the member would then never be read whole.
        if (!member.bytes)
            member.bytes =
                m_zip.open(m_folder + name, member.views > 1 ? Testing::AtFirstRead : Testing::OnceReadWhole);
        if (elementCount(shape) == 0)
            return rawTensor(member.bytes, 0, dtype, shape, "a tensor");
        if (member.bytes->size() == 0)
            return shapeOnlyTensor(dtype, shape, "the model was exported without its weights");
        const Strides strides = sizesOf(meta.at("strides"));
        const std::int64_t offset = meta.at("storage_offset").at("as_int").asInteger();
        if (strides.size() != shape.size() || std::ranges::count(strides, -1) > 0)
            throw Error("its strides do not fit its shape");
        TensorPtr &tensor = member.tensors[{dtype, offset, shape, strides}];
        if (!tensor)
            tensor = pytorch::viewOf({&pytorch::storageTypeFor(dtype), member.bytes, m_order}, dtype, offset,
                                     shape, strides);
        return tensor;
    }

private:
    struct Member {
        int views = 0;
        ByteSourcePtr bytes;
        std::map<std::tuple<DType, std::int64_t, Shape, Strides>, TensorPtr> tensors;
    };

    const ZipArchive &m_zip;
    std::string m_folder;
    ByteOrder m_order;
    std::unordered_map<std::string, Member> m_members;
};

} // namespace

bool Package::isOne(const ZipArchive &zip)
{
    return folderOf(zip) || zip.find(earlyGraph);
}

Package::Package(const ByteSourcePtr &bytes) : m_zip(bytes)
{
    const std::optional<std::string> folder = folderOf(m_zip);
    if (!folder) {
        throw Error(m_zip.find(earlyGraph)
                        ? "it was exported by torch 2.7 or earlier; export it with 2.8 or later"
                        : "it is not an archive of torch.export.save");
    }
    m_folder = *folder;
    const std::string start = m_folder + "models/";
    constexpr std::string_view end = ".json";
    for (const ZipMember &member : m_zip.members()) {
        if (member.name.starts_with(start) && member.name.ends_with(end))
            m_models.push_back(
                member.name.substr(start.size(), member.name.size() - start.size() - end.size()));
    }
    if (m_models.empty())
        throw Error("it holds no exported graph; a package from AOTInductor has only machine code");
}

std::string Package::text(const std::string &member) const
{
    const ByteSourcePtr bytes = m_zip.open(m_folder + member);
    if (bytes->size() > maxGraphBytes)
        throw Error(fmt::format("its {} is over the limit of {} MiB", member, maxGraphBytes >> 20));
    std::string text(bytes->size(), '\0');
    bool isDamaged = false;
    bytes->read(0, bytes->size(), reinterpret_cast<std::byte *>(text.data()),
                {.onDiagnostic = [&](const Diagnostic &) { isDamaged = true; }});
    if (isDamaged)
        throw Error(member +
                    " does not match its checksum, so the file is damaged; download or save it again");
    return text;
}

std::string Package::graph(const std::string &model) const
{
    return text("models/" + model + ".json");
}

Contents Package::stored(const std::string &kind, const std::string &model) const
{
    const std::string folder = "data/" + kind + '/';
    if (const ZipMember *pickled = m_zip.find(m_folder + folder + model + ".pt")) {
        // The members of the zip file inside have checksums of their own.
        return pickled->size == 0 ? Contents{mapNode({})}
                                  : pytorch::Archive(m_zip.open(*pickled, Testing::Never)).read();
    }
    const Value list = parseJson(text(fmt::format("{}{}_{}_config.json", folder, model, kind)));
    const bool isBigEndian = m_zip.find(m_folder + "byteorder") && trimmed(text("byteorder")) == "big";
    const Value::Map &entries = list.at("config").asMap();
    TensorMaker maker(m_zip, m_folder + folder, isBigEndian ? ByteOrder::Big : ByteOrder::Little, entries);
    std::vector<Child> children;
    for (const auto &[key, entry] : entries) {
        try {
            if (!entry.at("tensor_meta").isNull())
                children.push_back({{key}, tensorNode(maker.tensorOf(entry))});
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw Error(fmt::format("in the tensor '{}', {}", key, error.what()));
        }
    }
    return {mapNode(std::move(children))};
}

Tensors Package::exampleInputs(const std::string &model) const
{
    const ZipMember *member = m_zip.find(m_folder + "data/sample_inputs/" + model + ".pt");
    Tensors tensors;
    if (!member || member->size == 0)
        return tensors;
    const Checkpoint call(pytorch::Archive(m_zip.open(*member, Testing::Never)).read());
    for (const Item &item : call.items()) {
        if (item.isTensor())
            tensors.push_back(item.tensor());
    }
    return tensors;
}

} // namespace tensorgraft::pt2
