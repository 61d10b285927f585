// A pickle is a program for a stack machine. This one builds inert Objects where Python's would import and
// call, so no file can make it run anything.

#include "core/base/text.h"
#include "core/formats/containers/pickle/joblib_arrays.h"
#include "core/formats/containers/pickle/literals.h"
#include "core/formats/containers/pickle/object.h"
#include "core/formats/containers/pickle/opcodes.h"
#include "core/formats/containers/pickle/scanner.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

namespace tensorgraft::pickle {
namespace {

using Kind = Object::Kind;

/// Longer strings stay in the file.
constexpr std::int64_t longestInMemory = 4096;
constexpr std::int64_t maxMemory = std::int64_t{2} << 30;

bool isName(std::string_view text)
{
    return !text.empty() &&
           std::ranges::none_of(text, [](char c) { return static_cast<unsigned char>(c) <= ' '; });
}

class Machine {
public:
    Machine(ByteSourcePtr bytes, std::int64_t offset, std::int64_t fileBytes)
        : m_scanner(*bytes, offset),
          m_limit(std::min(maxMemory, (16 << 20) + 48 * std::min(fileBytes, maxMemory)))
    {
        m_pickle.bytes = std::move(bytes);
        m_pickle.memory = std::make_shared<std::pmr::monotonic_buffer_resource>();
        m_none = make(Kind::None);
        m_true = make(Kind::Bool, 1);
        m_false = make(Kind::Bool, 0);
    }

    Pickle run()
    {
        for (;;) {
            const std::int64_t position = m_scanner.position();
            const auto op = m_scanner.number<Op>();
            try {
                if (op == Op::Stop && m_interrupted) {
                    resume();
                    continue;
                }
                if (op == Op::Stop) {
                    m_pickle.root = pop();
                    m_pickle.end = m_scanner.position();
                    return std::move(m_pickle);
                }
                // For the stack; it also bounds the time.
                charge(sizeof(std::size_t));
                step(op);
            } catch (const EndOfBytes &) {
                throw;
            } catch (const FileError &) {
                throw;
            } catch (const Error &error) {
                throw Error(fmt::format("its pickle cannot be read at byte {}: {}", position, error.what()));
            }
        }
    }

private:
    using Objects = std::span<Object *const>;

    void charge(std::int64_t bytes)
    {
        if (bytes > m_limit - m_used)
            throw Error(
                fmt::format("it needs more than {} of memory, the limit for its size", formatBytes(m_limit)));
        m_used += bytes;
    }

    template <typename Element>
    Element *allocate(std::int64_t count)
    {
        // NOLINTNEXTLINE(bugprone-sizeof-expression): arrays of pointers are meant too.
        const std::int64_t bytes = count * std::int64_t{sizeof(Element)};
        charge(bytes);
        return static_cast<Element *>(
            m_pickle.memory->allocate(std::max<std::int64_t>(bytes, 1), alignof(Element)));
    }

    Object *make(Kind kind, std::int64_t number = 0)
    {
        return new (allocate<Object>(1)) Object{.kind = kind, .number = number};
    }

    Object *makeInteger(std::int64_t number)
    {
        if (number < 0 || number >= std::ssize(m_smallIntegers))
            return make(Kind::Integer, number);
        Object *&shared = m_smallIntegers[number];
        return shared = shared ? shared : make(Kind::Integer, number);
    }

    Object *makeString(Kind kind, std::string_view text)
    {
        Object *string = make(kind);
        char *characters = allocate<char>(std::ssize(text));
        std::ranges::copy(text, characters);
        string->characters = characters;
        string->size = std::ssize(text);
        return string;
    }

    Object *makeLong(std::string_view bytes)
    {
        if (bytes.size() > 8)
            return makeString(Kind::BigInteger, bytes);
        std::string whole(bytes);
        whole.resize(8, !bytes.empty() && static_cast<unsigned char>(bytes.back()) >= 0x80 ? '\xff' : '\0');
        return makeInteger(numberAt<std::int64_t>(whole, 0));
    }

    Object *makeGlobal(std::string_view module, std::string_view name)
    {
        if (!isName(module) || !isName(name))
            throw Error("the name of a class or function is malformed");
        Object *global = makeString(Kind::Global, fmt::format("{}.{}", module, name));
        global->number = std::ssize(module);
        return global;
    }

    Object *makeContainer(Kind kind, Objects items)
    {
        Object *container = make(kind);
        container->elements = nullptr;
        extend(*container, items);
        return container;
    }

    /// A container keeps its capacity in `number`.
    void extend(Object &container, Objects items)
    {
        if (container.kind == Kind::Dict && items.size() % 2 != 0)
            throw Error("a key lacks its value");
        if (container.size + std::ssize(items) > container.number) {
            container.number = 2 * container.size + std::ssize(items);
            const auto old = container.items();
            container.elements = allocate<const Object *>(container.number);
            std::ranges::copy(old, container.elements);
        }
        for (const Object *item : items)
            container.elements[container.size++] = item;
    }

    /// Everything here was made by this machine, and is const only to others.
    static Object &edit(const Object &object) { return const_cast<Object &>(object); }

    /// The list or dict that takes the items added to `target`.
    Object &itemsOf(Object &target, Kind kind)
    {
        if (target.kind == kind)
            return target;
        if (target.kind != Kind::Instance)
            throw Error("items are added to something that is no container");
        const Object *&part = target.elements[kind == Kind::List ? Object::ListItems : Object::DictItems];
        part = part ? part : makeContainer(kind, {});
        return edit(*part);
    }

    Object *makeInstance(Op op, Object *callable, Object *arguments)
    {
        if (arguments->kind != Kind::Tuple)
            throw Error("a call's arguments are not a tuple");
        if (callable->kind == Kind::Global && isBuiltin(callable->text(), "bytes") && arguments->size == 0)
            return makeString(Kind::Bytes, "");
        Object *instance =
            makeContainer(Kind::Instance, std::array<Object *, Object::PartCount>{callable, arguments});
        instance->opcode = static_cast<std::uint8_t>(op);
        m_pickle.instances.push_back(instance);
        // Python 2 passes an OrderedDict its items as a list of pairs.
        if (arguments->size == 1 && arguments->at(0).isSequence() &&
            instance->called() == "collections.OrderedDict") {
            for (const Object *pair : arguments->at(0).items())
                extend(itemsOf(*instance, Kind::Dict), std::array{&edit(pair->at(0)), &edit(pair->at(1))});
            instance->elements[Object::Arguments] = makeContainer(Kind::Tuple, {});
        }
        return instance;
    }

    /// What newer protocols have opcodes for becomes the call that older ones make.
    Object *makeBuiltin(std::string_view name, Object *argument)
    {
        return makeInstance(Op::Reduce, makeGlobal("__builtin__", name),
                            makeContainer(Kind::Tuple, std::array{argument}));
    }

    Object *makePersistent(Object *id)
    {
        // Old torch stores a module's class together with its source.
        if (id->kind == Kind::Tuple && id->size >= 2 && id->at(0).text() == "module")
            return &edit(id->at(1));
        Object *persistent = makeContainer(Kind::Persistent, std::array{id});
        m_pickle.persistents.push_back(persistent);
        return persistent;
    }

    template <typename Length>
    Object *readString(Kind kind)
    {
        const auto length = static_cast<std::int64_t>(m_scanner.number<Length>());
        if (length >= 0 && length <= longestInMemory)
            return makeString(kind, m_scanner.take(length));
        Object *string = make(kind, m_scanner.position());
        m_scanner.skip(length);
        string->size = length;
        return string;
    }

    std::string_view readLine() { return m_scanner.line(m_limit - m_used); }
    std::string_view readShortLine() { return m_scanner.line(2 * longestInMemory); }

    Object *readDecimal()
    {
        std::string_view digits = readShortLine();
        if (digits == "00" || digits == "01")
            return digits == "01" ? m_true : m_false;
        digits.remove_suffix(digits.ends_with('L') ? 1 : 0);
        if (const std::optional<std::int64_t> number = parseInteger(digits))
            return makeInteger(*number);
        return makeLong(bigIntegerOf(digits));
    }

    Object *readFloat()
    {
        const std::string_view text = readShortLine();
        double real = 0;
        if (std::from_chars(text.data(), text.data() + text.size(), real).ec != std::errc())
            throw Error("a float is malformed");
        return make(Kind::Real, std::bit_cast<std::int64_t>(real));
    }

    Object *readLong4()
    {
        const std::uint32_t length = m_scanner.number<std::uint32_t>();
        charge(length);
        return makeLong(m_scanner.take(length));
    }

    Object *readGlobal()
    {
        const std::string module(readShortLine());
        return makeGlobal(module, readShortLine());
    }

    std::int64_t readIndex() { return parseInteger(readShortLine()).value_or(-1); }

    void push(Object *object) { m_stack.push_back(object); }

    /// The top `count` objects, which must lie above the last mark.
    Objects top(std::size_t count) const
    {
        if (m_stack.size() - (m_marks.empty() ? 0 : m_marks.back()) < count)
            throw Error("the stack is empty");
        return Objects(m_stack).last(count);
    }

    /// The result lasts until the next call.
    Objects popSome(std::size_t count)
    {
        const Objects objects = top(count);
        m_popped.assign(objects.begin(), objects.end());
        m_stack.resize(m_stack.size() - count);
        return m_popped;
    }

    Object *pop() { return popSome(1)[0]; }

    Objects popToMark()
    {
        if (m_marks.empty())
            throw Error("a mark is missing");
        const std::size_t count = m_stack.size() - m_marks.back();
        m_marks.pop_back();
        return popSome(count);
    }

    void addItems(Kind kind, Objects items) { extend(itemsOf(*top(1)[0], kind), items); }

    void addToSet(Objects items)
    {
        const Object &set = *top(1)[0];
        if (!isBuiltin(set.called(), "set"))
            throw Error("items are added to something that is no set");
        extend(itemsOf(edit(set.argument(0)), Kind::List), items);
    }

    void put(std::int64_t index)
    {
        if (index < 0 || index > m_limit)
            throw Error("a memo index is out of range");
        if (index >= std::ssize(m_memo)) {
            charge((index + 1 - std::ssize(m_memo)) * std::int64_t{sizeof(std::size_t)});
            m_memo.resize(index + 1);
        }
        m_memoCount += m_memo[index] ? 0 : 1;
        m_memo[index] = top(1)[0];
    }

    Object *get(std::int64_t index) const
    {
        if (index < 0 || index >= std::ssize(m_memo) || !m_memo[index])
            throw Error(fmt::format("it refers to object {}, which it has not made", index));
        return m_memo[index];
    }

    void build()
    {
        const Object *state = pop();
        Object &instance = *top(1)[0];
        if (instance.kind != Kind::Instance)
            throw Error("a state is given to something that is no object");
        instance.elements[Object::State] = state;
        if (describesJoblibArray(instance) && !m_interrupted)
            readJoblibArray(joblibArrayOf(*pop()));
    }

    /// Makes the call with which NumPy would have pickled it.
    void readJoblibArray(const JoblibArray &array)
    {
        if (array.holdsObjects) {
            m_interrupted = {std::exchange(m_stack, {}), std::exchange(m_marks, {}),
                             std::exchange(m_memo, {}), std::exchange(m_memoCount, 0)};
            return;
        }
        if (array.isPadded)
            m_scanner.skip(m_scanner.number<std::uint8_t>());
        Object *data = make(Kind::Bytes, m_scanner.position());
        m_scanner.skip(array.bytes);
        data->size = array.bytes;
        const std::array arguments{&edit(*array.type), makeContainer(Kind::Tuple, std::array{makeInteger(0)}),
                                   makeString(Kind::Bytes, "b")};
        Object *instance = makeInstance(Op::Reduce, makeGlobal("numpy.core.multiarray", "_reconstruct"),
                                        makeContainer(Kind::Tuple, arguments));
        instance->elements[Object::State] =
            makeContainer(Kind::Tuple, std::array{makeInteger(1), &edit(*array.shape), &edit(*array.dtype),
                                                  array.isFortran ? m_true : m_false, data});
        push(instance);
    }

    /// At the end of the pickle that holds a joblib array of objects.
    void resume()
    {
        Object *array = pop();
        std::tie(m_stack, m_marks, m_memo, m_memoCount) = *std::exchange(m_interrupted, std::nullopt);
        push(array);
    }

    /// The object of an opcode that makes one; null for the other opcodes.
    Object *produce(Op op)
    {
        switch (op) {
        case Op::None: return m_none;
        case Op::NewTrue: return m_true;
        case Op::NewFalse: return m_false;
        case Op::Int:
        case Op::Long: return readDecimal();
        case Op::BinInt: return makeInteger(m_scanner.number<std::int32_t>());
        case Op::BinInt1: return makeInteger(m_scanner.number<std::uint8_t>());
        case Op::BinInt2: return makeInteger(m_scanner.number<std::uint16_t>());
        case Op::Long1: return makeLong(m_scanner.take(m_scanner.number<std::uint8_t>()));
        case Op::Long4: return readLong4();
        case Op::Float: return readFloat();
        case Op::BinFloat:
            return make(Kind::Real,
                        static_cast<std::int64_t>(__builtin_bswap64(m_scanner.number<std::uint64_t>())));

        case Op::String: return makeString(Kind::OldString, unquote(readLine()));
        case Op::BinString: return readString<std::uint32_t>(Kind::OldString);
        case Op::ShortBinString: return readString<std::uint8_t>(Kind::OldString);
        case Op::Unicode: return makeString(Kind::Text, decodeRawUnicode(readLine()));
        case Op::BinUnicode: return readString<std::uint32_t>(Kind::Text);
        case Op::ShortBinUnicode: return readString<std::uint8_t>(Kind::Text);
        case Op::BinUnicode8: return readString<std::int64_t>(Kind::Text);
        case Op::BinBytes: return readString<std::uint32_t>(Kind::Bytes);
        case Op::ShortBinBytes: return readString<std::uint8_t>(Kind::Bytes);
        case Op::BinBytes8: return readString<std::int64_t>(Kind::Bytes);
        case Op::ByteArray8: return makeBuiltin("bytearray", readString<std::int64_t>(Kind::Bytes));

        case Op::EmptyTuple: return makeContainer(Kind::Tuple, {});
        case Op::Tuple1: return makeContainer(Kind::Tuple, popSome(1));
        case Op::Tuple2: return makeContainer(Kind::Tuple, popSome(2));
        case Op::Tuple3: return makeContainer(Kind::Tuple, popSome(3));
        case Op::Tuple: return makeContainer(Kind::Tuple, popToMark());
        case Op::EmptyList: return makeContainer(Kind::List, {});
        case Op::List: return makeContainer(Kind::List, popToMark());
        case Op::EmptyDict: return makeContainer(Kind::Dict, {});
        case Op::Dict: return makeContainer(Kind::Dict, popToMark());
        case Op::EmptySet: return makeBuiltin("set", makeContainer(Kind::List, {}));
        case Op::FrozenSet: return makeBuiltin("frozenset", makeContainer(Kind::List, popToMark()));

        case Op::Global: return readGlobal();
        case Op::StackGlobal: {
            const Objects names = popSome(2);
            return makeGlobal(names[0]->text(), names[1]->text());
        }
        case Op::Reduce:
        case Op::NewObj: {
            const Objects call = popSome(2);
            return makeInstance(op, call[0], call[1]);
        }
        case Op::NewObjEx: {
            const Objects call = popSome(3);
            return makeInstance(op, call[0], makeContainer(Kind::Tuple, call.subspan(1)));
        }
        case Op::Inst: {
            Object *type = readGlobal();
            return makeInstance(Op::Obj, type, makeContainer(Kind::Tuple, popToMark()));
        }
        case Op::Obj: {
            const Objects call = popToMark();
            if (call.empty())
                throw Error("an object lacks its class");
            return makeInstance(op, call[0], makeContainer(Kind::Tuple, call.subspan(1)));
        }
        case Op::PersId: return makePersistent(makeString(Kind::Text, readShortLine()));
        case Op::BinPersId: return makePersistent(pop());

        case Op::Dup: return top(1)[0];
        case Op::Get: return get(readIndex());
        case Op::BinGet: return get(m_scanner.number<std::uint8_t>());
        case Op::LongBinGet: return get(m_scanner.number<std::uint32_t>());
        default: return nullptr;
        }
    }

    void step(Op op)
    {
        if (Object *object = produce(op)) {
            push(object);
            return;
        }
        switch (op) {
        case Op::Proto:
            if (const int protocol = m_scanner.number<std::uint8_t>(); protocol > 5)
                throw Error(fmt::format("protocol {} is unknown", protocol));
            break;
        case Op::Frame: m_scanner.skip(8); break;
        case Op::ReadOnlyBuffer: break;
        case Op::Mark: m_marks.push_back(m_stack.size()); break;
        case Op::PopMark: popToMark(); break;
        case Op::Pop:
            if (!m_marks.empty() && m_marks.back() == m_stack.size())
                m_marks.pop_back();
            else
                pop();
            break;
        case Op::Append: addItems(Kind::List, popSome(1)); break;
        case Op::Appends: addItems(Kind::List, popToMark()); break;
        case Op::SetItem: addItems(Kind::Dict, popSome(2)); break;
        case Op::SetItems: addItems(Kind::Dict, popToMark()); break;
        case Op::AddItems: addToSet(popToMark()); break;
        case Op::Build: build(); break;
        case Op::Put: put(readIndex()); break;
        case Op::BinPut: put(m_scanner.number<std::uint8_t>()); break;
        case Op::LongBinPut: put(m_scanner.number<std::uint32_t>()); break;
        case Op::Memoize: put(m_memoCount); break;
        case Op::Ext1:
        case Op::Ext2:
        case Op::Ext4: throw Error("it names a class by a number that only the program that wrote it knows");
        case Op::NextBuffer: throw Error("its data was saved apart from it, in out-of-band buffers");
        default:
            throw Error(fmt::format("0x{:02x} is no opcode, so the file is damaged", static_cast<int>(op)));
        }
    }

    Scanner m_scanner;
    Pickle m_pickle;
    std::int64_t m_limit;
    std::int64_t m_used = 0;
    std::vector<Object *> m_stack;
    std::vector<Object *> m_popped;
    std::vector<std::size_t> m_marks;
    std::vector<Object *> m_memo;
    std::int64_t m_memoCount = 0;
    /// The stack, the marks, the memo and its count, while a pickle inside this one is read.
    std::optional<
        std::tuple<std::vector<Object *>, std::vector<std::size_t>, std::vector<Object *>, std::int64_t>>
        m_interrupted;
    Object *m_none = nullptr;
    Object *m_true = nullptr;
    Object *m_false = nullptr;
    std::array<Object *, 256> m_smallIntegers{};
};

} // namespace

Pickle unpickle(ByteSourcePtr bytes, std::int64_t offset, std::int64_t fileBytes)
{
    return Machine(std::move(bytes), offset, fileBytes).run();
}

bool startsLikePickle(const std::string &head, bool isWhole)
{
    if (head.size() >= 2 && static_cast<Op>(head[0]) == Op::Proto)
        return head[1] >= 2 && head[1] <= 5;
    // Protocols 0 and 1 have no magic number. These start a container or an object.
    if (head.find_first_of("(]}c") != 0)
        return false;
    try {
        unpickle(bytesInMemory("head", head), 0, 0);
        return true;
    } catch (const EndOfBytes &) {
        // A class takes two lines. One is just text, as the user block of an HDF5 file may be.
        return !isWhole && head.find_first_of("\nq") < 256 &&
               (head[0] != 'c' || std::ranges::count(head, '\n') > 1);
    } catch (const Error &) {
        return false;
    }
}

} // namespace tensorgraft::pickle
