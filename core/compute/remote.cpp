#include "core/compute/remote.h"

#include "core/base/buffer.h"
#include "core/base/parallel.h"
#include "core/compute/loaded_module.h"
#include "core/io/helper_process.h"

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <numeric>
#include <thread>

// A question is a Head, alone to ask whether its GPU works, or else followed by the result's shape and each
// input's dtype, shape and elements. An answer is a word and its content. Both sides are one build.
namespace tensorgraft::compute {
namespace {

struct Head {
    int gpu = onCpu;
    Function function = {};
    Interpolation interpolation;
};

constexpr std::string_view done = "done";
constexpr std::string_view gpuIsFull = "full";
constexpr std::string_view failed = "failed";

template <typename Plain>
std::string_view bytesAt(const Plain *first, std::size_t count = 1)
{
    return {reinterpret_cast<const char *>(first), count * sizeof(Plain)};
}

template <typename Plain>
Plain plainOf(const std::string &bytes)
{
    Plain plain{};
    std::memcpy(&plain, bytes.data(), sizeof plain);
    return plain;
}

Shape shapeOf(const std::string &bytes)
{
    const auto *sizes = reinterpret_cast<const std::int64_t *>(bytes.data());
    const std::size_t rank = bytes.size() / sizeof *sizes;
    return {sizes, sizes + rank};
}

/// A helper, with a channel for each thread that may compute at once.
class Computer {
public:
    Computer() : m_idle(workerCount()) { std::iota(m_idle.begin(), m_idle.end(), 0); }

    bool isBroken() const { return m_isBroken; }

    std::string ask(const std::vector<std::string_view> &question, const std::stop_token &stop)
    {
        const std::size_t channel = borrow(stop);
        Channel::Message answer;
        try {
            m_helper.channel(channel).send(question);
            answer = m_helper.receive(stop, channel);
        } catch (...) {
            // Its answer may still come, and must not be taken for the next question's.
            m_helper.channel(channel).finish();
            m_isBroken = true;
            m_changed.notify_all();
            throw;
        }
        giveBack(channel);
        if (answer.at(0) == gpuIsFull)
            throw GpuOutOfMemory(answer.at(1));
        if (answer.at(0) == failed)
            throw Error(answer.at(1));
        return std::move(answer.at(1));
    }

    /// Thrown at those who wait for a channel, when one is lost.
    struct Broken {};

private:
    std::size_t borrow(const std::stop_token &stop)
    {
        std::unique_lock lock(m_mutex);
        while (m_idle.empty()) {
            if (stop.stop_requested())
                throw Cancelled();
            if (m_isBroken)
                throw Broken();
            m_changed.wait_for(lock, std::chrono::milliseconds(20));
        }
        const std::size_t channel = m_idle.back();
        m_idle.pop_back();
        return channel;
    }

    void giveBack(std::size_t channel)
    {
        const std::scoped_lock lock(m_mutex);
        m_idle.push_back(channel);
        m_changed.notify_one();
    }

    HelperProcess m_helper{std::string(remoteService), workerCount()};
    std::mutex m_mutex;
    std::condition_variable m_changed;
    std::vector<std::size_t> m_idle;
    std::atomic<bool> m_isBroken = false;
};

struct Shared {
    const pid_t process = ::getpid();
    std::mutex mutex;
    std::shared_ptr<Computer> computer;
    int scopes = 0;
};

/// A host may fork, as a data loader does. The child leaves its parent's helper and locks alone.
Shared &shared()
{
    static std::atomic<Shared *> current = new Shared;
    if (Shared *inherited = current; inherited->process != ::getpid()) {
        if (auto *own = new Shared; !current.compare_exchange_strong(inherited, own))
            delete own;
    }
    return *current;
}

std::shared_ptr<Computer> workingComputer()
{
    Shared &all = shared();
    const std::scoped_lock lock(all.mutex);
    if (!all.computer || all.computer->isBroken())
        all.computer = std::make_shared<Computer>();
    return all.computer;
}

std::string ask(const std::vector<std::string_view> &question, const std::stop_token &stop)
{
    while (true) {
        try {
            return workingComputer()->ask(question, stop);
        } catch (const Computer::Broken &) {
            continue;
        }
    }
}

void answer(const Channel::Message &question, const Channel &channel)
{
    const auto head = plainOf<Head>(question.at(0));
    if (question.size() == 1)
        return channel.send({done, loadedModule().whyUnusable(head.gpu)});
    Task task{head.function, {}, shapeOf(question[1]), head.interpolation};
    for (std::size_t at = 2; at + 2 < question.size(); at += 3)
        task.inputs.push_back({plainOf<DType>(question[at]), shapeOf(question[at + 1]),
                               reinterpret_cast<const std::byte *>(question[at + 2].data())});
    Buffer result(bytesOf(task.inputs.at(0).dtype, elementCount(task.shape)));
    loadedModule().run(task, head.gpu, result.data());
    channel.send({done, bytesAt(result.data(), result.size())});
}

void serve(const Channel &channel)
{
    while (const std::optional<Channel::Message> question = channel.receive()) {
        try {
            answer(*question, channel);
        } catch (const GpuOutOfMemory &error) {
            channel.send({gpuIsFull, error.what()});
        } catch (const std::exception &error) {
            channel.send({failed, error.what()});
        }
    }
}

} // namespace

std::string whyUnusableRemotely(int gpu)
{
    const Head head{gpu};
    return ask({bytesAt(&head)}, {});
}

void runRemotely(const Task &task, int gpu, std::byte *out, const std::stop_token &stop)
{
    // By all its members, so that a new one cannot be forgotten here.
    const auto &[function, inputs, shape, interpolation] = task;
    const Head head{gpu, function, interpolation};
    std::vector<std::string_view> question = {bytesAt(&head), bytesAt(shape.data(), shape.size())};
    for (const auto &[dtype, sizes, data] : inputs)
        question.insert(question.end(), {bytesAt(&dtype), bytesAt(sizes.data(), sizes.size()),
                                         bytesAt(data, bytesOf(dtype, elementCount(sizes)))});
    const std::string result = ask(question, stop);
    std::memcpy(out, result.data(), result.size());
}

RemoteScope::RemoteScope()
{
    const std::scoped_lock lock(shared().mutex);
    ++shared().scopes;
}

RemoteScope::~RemoteScope()
{
    const std::scoped_lock lock(shared().mutex);
    if (--shared().scopes == 0)
        shared().computer.reset();
}

void serveRemotely(const std::vector<Channel> &channels)
{
    std::vector<std::jthread> threads;
    threads.reserve(channels.size());
    for (const Channel &channel : channels)
        threads.emplace_back([&channel] { serve(channel); });
}

} // namespace tensorgraft::compute
