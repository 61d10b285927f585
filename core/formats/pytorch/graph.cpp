// Turns a pickle's objects into a checkpoint's tree.

#include "core/formats/pytorch/graph.h"
#include "core/base/text.h"
#include "core/formats/containers/pickle/byte_strings.h"
#include "core/formats/containers/pickle/describe.h"
#include "core/formats/input_checks.h"
#include "core/formats/ndarray/pickled_arrays.h"
#include "core/formats/pytorch/distributed_tensors.h"
#include "core/formats/pytorch/hidden_tensors.h"
#include "core/formats/pytorch/module.h"
#include "core/formats/pytorch/tensor_finder.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::pytorch {
namespace {

using namespace pickle;
using Kind = Object::Kind;

/// A longer list of plain values is one node.
constexpr std::int64_t longestListOfNodes = 1024;
constexpr std::int64_t longestBytesShown = 80;
/// What a node weighs beside its name and text.
constexpr std::int64_t nodeWeight = 32;
/// A heavier object without tensors is opened only where it first appears.
constexpr std::int64_t heaviestRepeat = 64 << 10;

bool isShortPlainValue(const Object *object)
{
    return object->kind <= Kind::Real ||
           (object->kind == Kind::Text && object->characters && isUtf8(object->text()));
}

Value shortPlainValue(const Object &object)
{
    switch (object.kind) {
    case Kind::Bool: return object.number != 0;
    case Kind::Integer: return object.number;
    case Kind::Real: return object.real();
    case Kind::Text: return object.text();
    default: return {};
    }
}

/// Whether an instance is a dict in all that matters, so that its items alone can stand for it.
bool isDictLike(const Object &instance)
{
    const bool isStandard =
        instance.called() == "collections.OrderedDict" || instance.called() == "collections.defaultdict";
    if ((!isStandard && !instance.part(Object::DictItems)) || instance.part(Object::ListItems))
        return false;
    const Object *state = instance.part(Object::State);
    const bool stateIsSlight = !state || (state->kind == Kind::Dict && state->size == 0) ||
                               (state->size == 2 && state->find("_metadata")) || mirrorsItems(instance);
    return stateIsSlight &&
           std::ranges::all_of(instance.part(Object::Arguments)->items(), [&](const Object *argument) {
               return argument->kind < Kind::Tuple || argument->size == 0 ||
                      (isStandard && argument->kind == Kind::Instance);
           });
}

class TreeBuilder {
public:
    explicit TreeBuilder(std::shared_ptr<Graph> graph)
        : m_graph(std::move(graph)), m_finder(*m_graph), m_hidden(m_finder),
          m_maxWeight((32 << 20) + 64 * std::min(m_graph->pickle.end, 32 * m_graph->fileBytes))
    {
        m_built.reserve(m_graph->pickle.persistents.size());
    }

    Contents run(const Object &root)
    {
        Contents contents;
        try {
            contents.tree = build(root);
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            std::vector<std::string> names(m_path.begin(),
                                           m_path.begin() + std::min<std::size_t>(m_path.size(), 8));
            throw Error(names.empty() ? error.what()
                                      : fmt::format("'{}': {}", joinText(names, "/"), error.what()));
        }
        if (!m_beyondStateDict.empty()) {
            contents.warn("it holds a whole module, with tensors that its state_dict() leaves out: " +
                          listSome(m_beyondStateDict));
        }
        if (const std::int64_t hidden = findHiddenTensors(); hidden > 0) {
            contents.warn(fmt::format("it holds {}, deep inside objects, which only a PyTorch output keeps",
                                      counted(hidden, "unlisted tensor")));
        }
        addRanksParts(contents);
        return contents;
    }

private:
    struct Built {
        /// Null while its children are being built.
        NodePtr node;
        std::int64_t weight = 0;
        bool holdsTensor = false;
    };

    /// The writer needs these too, since it keeps the objects around them.
    std::int64_t findHiddenTensors()
    {
        std::vector<const Object *> unlisted;
        for (const Object *instance : m_graph->pickle.instances) {
            // The root is not built where it is the array in which np.save wraps a dict.
            if (m_finder.tensorOf(*instance) && !m_built.contains(instance) &&
                instance != m_graph->pickle.root)
                unlisted.push_back(instance);
        }
        return std::ranges::count_if(unlisted, [&](const Object *object) {
            return !m_finder.isPart(*object) && !m_hidden.hasMet(*object);
        });
    }

    void addRanksParts(Contents &contents) const
    {
        const std::string cause =
            std::string(ranksPartCause) + "; name the folder with the files of all ranks";
        std::unordered_set<const Node *> parts;
        for (const Object *object : m_finder.ranksParts()) {
            const auto built = m_built.find(object);
            if (built == m_built.end())
                continue;
            // With no shard on this rank, or several, it has no one key.
            if (!built->second.node->tensor) {
                contents.problem("partial", cause);
                return;
            }
            parts.insert(built->second.node.get());
        }
        if (!parts.empty())
            addProblem(contents, "partial", cause, keysWhere(contents.tree, [&](const Item &item) {
                           return parts.contains(item.node.get());
                       }));
    }

    /// Shared objects are shared nodes, but whatever lists the tree pays for each use.
    void addWeight(std::int64_t weight)
    {
        m_weight += weight;
        if (m_weight > m_maxWeight)
            throw Error(fmt::format("its objects expand to more than {}, the limit for its size",
                                    formatBytes(m_maxWeight)));
    }

    std::shared_ptr<Origin> originOf(const Object &object, Node::Kind kind) const
    {
        auto origin = std::make_shared<Origin>();
        origin->graph = m_graph;
        origin->object = &object;
        origin->kind = kind;
        return origin;
    }

    NodePtr inert(const Object &object, std::string typeName, const std::string &description = {},
                  bool hidesWeights = false) const
    {
        const auto origin = originOf(object, Node::Kind::Object);
        origin->hidesWeights = hidesWeights;
        return std::make_shared<Node>(Node{.kind = Node::Kind::Object,
                                           .value = description.empty() ? Value() : Value(description),
                                           .typeName = std::move(typeName),
                                           .native = origin});
    }

    NodePtr build(const Object &object)
    {
        addWeight(nodeWeight + (object.isString() ? object.size : 0));
        if (isShortPlainValue(&object))
            return valueNode(shortPlainValue(object));
        if (const auto [known, isNew] = m_built.try_emplace(&object); !isNew)
            return again(object, known->second);
        if (++m_depth > maxTreeDepth)
            throw Error(fmt::format("its containers nest more than {} deep", maxTreeDepth));
        const std::int64_t weightBefore = m_weight;
        const std::int64_t tensorsBefore = m_tensorsMet;
        NodePtr node = buildNew(object);
        --m_depth;
        m_built[&object] = {node, m_weight - weightBefore, m_tensorsMet > tensorsBefore};
        return node;
    }

    NodePtr again(const Object &object, const Built &built)
    {
        if (!built.node)
            return inert(object, "reference", "to a container around it");
        if (built.node->kind == Node::Kind::Object && !built.holdsTensor && built.weight > heaviestRepeat)
            return inert(object, "reference", "to an earlier " + built.node->typeName);
        addWeight(built.weight);
        m_tensorsMet += built.holdsTensor ? 1 : 0;
        return built.node;
    }

    Member member(Name name, Slot slot)
    {
        addWeight(std::ssize(name.text));
        m_path.push_back(name.text);
        NodePtr node = build(**slot);
        m_path.pop_back();
        return {{std::move(name), std::move(node)}, slot};
    }

    Name nameOf(const Object &key)
    {
        if (key.kind == Kind::Integer)
            return Name::integer(key.number);
        if (key.isString()) {
            addWeight(key.characters ? 0 : key.size);
            if (std::string text = m_graph->pickle.charactersOf(key); isUtf8(text))
                return {std::move(text)};
        }
        std::string text = describe(key);
        if (const auto scalar = numpy::pickledScalar(m_graph->pickle, key))
            text = scalar->value.isText() ? scalar->value.asText() : tensorgraft::describe(scalar->value);
        return {std::move(text), Name::Kind::Other, originOf(key, Node::Kind::Object)};
    }

    /// Adds the entries of a dict, or the items of a sequence.
    void addMembers(std::vector<Member> &members, const Object &container)
    {
        const auto items = container.isSequence() ? container.items() : container.entries();
        for (std::size_t i = 0; i < items.size(); ++i) {
            Name name =
                container.isSequence() ? Name::integer(static_cast<std::int64_t>(i)) : nameOf(*items[i++]);
            members.push_back(member(std::move(name), &items[i]));
        }
    }

    NodePtr container(const Object &object, Node::Kind kind)
    {
        std::vector<Member> members;
        members.reserve(object.isSequence() ? object.size : object.entries().size() / 2);
        addMembers(members, object);
        Node node{.kind = kind, .native = originOf(object, kind)};
        node.children.reserve(members.size());
        for (Member &each : members)
            node.children.push_back(std::move(each.child));
        return std::make_shared<Node>(std::move(node));
    }

    NodePtr objectWith(const Object &object, std::vector<Member> members, Slot attributes = nullptr) const
    {
        std::vector<Child> children;
        children.reserve(members.size());
        for (const Member &each : members)
            children.push_back(each.child);
        const auto origin = originOf(object, Node::Kind::Object);
        origin->members = std::move(members);
        origin->attributes = attributes;
        return objectNode(classOf(object), std::move(children), origin);
    }

    /// Null unless the sequence holds nothing but plain values.
    NodePtr plainList(const Object &object, const Object &sequence, std::string typeName = {})
    {
        if (!sequence.isSequence() || !std::ranges::all_of(sequence.items(), isShortPlainValue))
            return nullptr;
        Value::List items;
        for (const Object *item : sequence.items()) {
            addWeight(nodeWeight + std::ssize(item->text()));
            items.push_back(shortPlainValue(*item));
        }
        return valueNode(std::move(items), std::move(typeName), originOf(object, Node::Kind::Value));
    }

    NodePtr buildNew(const Object &object)
    {
        if (object.isString()) {
            if (std::string text = m_graph->pickle.charactersOf(object); isUtf8(text))
                return valueNode(std::move(text));
        }
        if (object.isSequence()) {
            const NodePtr list = object.size > longestListOfNodes ? plainList(object, object) : nullptr;
            return list ? list
                        : container(object, object.kind == Kind::List ? Node::Kind::List : Node::Kind::Tuple);
        }
        switch (object.kind) {
        case Kind::Dict: return container(object, Node::Kind::Map);
        case Kind::Global: return inert(object, std::string(object.text()));
        case Kind::BigInteger: return inert(object, "int", describe(object));
        case Kind::Text: return inert(object, "str", describe(object));
        case Kind::Instance:
        case Kind::Persistent: return buildInstance(object);
        default: return inert(object, "bytes", describeBytes(object));
        }
    }

    std::string describeBytes(const Object &string) const
    {
        if (string.size > longestBytesShown)
            return "(long)";
        const ByteSourcePtr data = dataOf(m_graph->pickle, string);
        return "'" + printable(data->readText(0, data->size())) + "'";
    }

    NodePtr buildInstance(const Object &object)
    {
        if (TensorPtr tensor = m_finder.tensorOf(object)) {
            if (NodePtr holder = arrayOfObjects(object))
                return holder;
            ++m_tensorsMet;
            const auto origin = originOf(object, Node::Kind::Tensor);
            origin->hidesWeights = m_hidden.areAttachedTo(
                object, [this](const Object &other) { return m_built.contains(&other); });
            return tensorNode(std::move(tensor), origin);
        }
        if (const StoragePtr storage = m_finder.storageOf(object))
            return inert(object, std::string(storage->type->name), formatBytes(storage->bytes->size()), true);
        if (object.kind == Kind::Persistent)
            return inert(object, "persistent id", describe(*object.items()[0]), true);
        if (const Object *string = byteStringOf(object)) {
            return inert(object, isBuiltin(object.called(), "bytearray") ? "bytearray" : "bytes",
                         describeBytes(*string));
        }
        if (auto scalar = numpy::pickledScalar(m_graph->pickle, object)) {
            addWeight(scalar->value.isText() ? std::ssize(scalar->value.asText()) : 0);
            return valueNode(std::move(scalar->value), std::move(scalar->typeName),
                             m_graph->isTorchFile ? originOf(object, Node::Kind::Value) : nullptr);
        }
        if (object.called().starts_with("torch.jit._pickle."))
            return build(object.argument(0));
        if (NodePtr size = object.called() == "torch.Size"
                               ? plainList(object, object.argument(0), "torch.Size")
                               : nullptr)
            return size;
        if (isDictLike(object))
            return container(object, Node::Kind::Map);
        if (isModule(object))
            return module(object);
        if (NodePtr config = omegaConf(object))
            return config;
        return unknownObject(object);
    }

    /// Null unless it is a NumPy array of objects with tensors among them, as a ragged list of weights is.
    NodePtr arrayOfObjects(const Object &array)
    {
        const Object *elements = numpy::objectsOf(array);
        if (!elements || std::ranges::all_of(elements->items(), isShortPlainValue))
            return nullptr;
        const std::int64_t tensorsBefore = m_tensorsMet;
        std::vector<Member> members;
        addMembers(members, *elements);
        return m_tensorsMet > tensorsBefore ? objectWith(array, std::move(members)) : nullptr;
    }

    NodePtr module(const Object &object)
    {
        std::vector<Member> members;
        ModuleParts parts = partsOfModule(
            object, [&](const Object &candidate) { return m_finder.tensorOf(candidate) != nullptr; },
            [&](std::int64_t work) { addWeight(work); });
        for (ModuleAttribute &found : parts.tensors) {
            if (!found.isInStateDict)
                m_beyondStateDict.push_back(found.name);
            members.push_back(member({std::move(found.name)}, found.slot));
        }
        const auto isListed = [&](const Object &other) {
            return m_built.contains(&other) || parts.modules.contains(&other);
        };
        for (ModuleAttribute &found : parts.objects) {
            const Object &attribute = **found.slot;
            if (!m_hidden.areInAttribute(attribute, isListed))
                continue;
            ++m_tensorsMet;
            const std::string type = attribute.kind == Kind::Instance ? classOf(attribute) : "container";
            members.push_back(
                {{{std::move(found.name)}, inert(attribute, type, "with tensors inside", true)}, found.slot});
        }
        return objectWith(object, std::move(members));
    }

    /// Shows a config's content, without the nodes and metadata around each value. Null for other objects.
    NodePtr omegaConf(const Object &object)
    {
        const Object *content =
            classOf(object).starts_with("omegaconf.") ? object.attribute("_content") : nullptr;
        if (!content || (content->kind != Kind::Dict && content->kind != Kind::List))
            return nullptr;
        std::vector<Member> members;
        const auto items = content->items();
        for (std::size_t i = 0; i < items.size(); ++i) {
            Name name = content->kind == Kind::List ? Name::integer(static_cast<std::int64_t>(i))
                                                    : nameOf(*items[i++]);
            const Object *state = items[i]->part(Object::State);
            const Slot value = state ? state->findSlot("_val") : nullptr;
            members.push_back(member(std::move(name), value ? value : &items[i]));
        }
        return objectWith(object, std::move(members));
    }

    NodePtr unknownObject(const Object &object)
    {
        const auto parts = object.items();
        std::vector<Member> members;
        const std::int64_t tensorsBefore = m_tensorsMet;
        if (Member arguments = member({"args"}, &parts[Object::Arguments]); m_tensorsMet > tensorsBefore)
            members.push_back(std::move(arguments));
        for (const Object *items : {parts[Object::ListItems], parts[Object::DictItems]}) {
            if (items)
                addMembers(members, *items);
        }

        Slot attributes = nullptr;
        const Object *state = parts[Object::State];
        if (state && state->kind == Kind::Dict && members.empty()) {
            addMembers(members, *state);
            attributes = &parts[Object::State];
        } else if (state && members.empty() && state->kind == Kind::Tuple && state->size == 2 &&
                   state->at(0).kind == Kind::None && state->at(1).kind == Kind::Dict) {
            addMembers(members, state->at(1)); // A class with __slots__.
        } else if (state) {
            members.push_back(member({"state"}, &parts[Object::State]));
        }
        if (members.empty())
            return inert(object, classOf(object), describeArguments(*parts[Object::Arguments]));
        return objectWith(object, std::move(members), attributes);
    }

    std::shared_ptr<Graph> m_graph;
    TensorFinder m_finder;
    HiddenTensors m_hidden;
    std::pmr::monotonic_buffer_resource m_memory;
    std::pmr::unordered_map<const Object *, Built> m_built{&m_memory};
    std::vector<std::string> m_path;
    std::vector<std::string> m_beyondStateDict;
    std::size_t m_depth = 0;
    std::int64_t m_tensorsMet = 0;
    std::int64_t m_weight = 0;
    std::int64_t m_maxWeight;
};

} // namespace

Contents contentsOf(Graph graph, std::string format, const Object *root)
{
    const Object &top = root ? *root : *graph.pickle.root;
    Contents contents = TreeBuilder(std::make_shared<Graph>(std::move(graph))).run(top);
    contents.format = std::move(format);
    return contents;
}

bool mirrorsItems(const Object &instance)
{
    const Object *state = instance.part(Object::State);
    return state && state->kind == Kind::Dict && state->size > 0 &&
           std::ranges::equal(state->items(), instance.entries(), [](const Object *a, const Object *b) {
               return a == b || (a->kind == b->kind && a->kind <= Kind::Real && a->number == b->number);
           });
}

} // namespace tensorgraft::pytorch
