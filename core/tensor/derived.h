#pragma once

#include "core/tensor/tensor.h"

#include <atomic>

namespace tensorgraft {

class Spill;

/// How much of an input to hold at a time. It stays in the cache, and a long chain holds many.
constexpr std::int64_t pieceBytes = 256 << 10;

/// A tensor that is made of others. It sees to it that any chain costs about the sum of its links:
///
/// - Time. Each counts the work that it does. Once that is several times what making all of its values in
///   their best order would take, it does just that, into a Spill, and is read from there.
/// - Memory. Each states what it holds while it reads its inputs. Where that adds up to too much along a
///   chain, the chain is cut by a Spill that is filled first.
///
/// So a subclass need not care how it is read, or what its inputs are.
class Derived : public Tensor {
public:
    struct Effort {
        /// The time that an element takes, where reading it from a file takes 1. Zero only hands reads on.
        double cost = 0;
        /// What a read holds while it reads the inputs.
        std::int64_t heldBytes = 0;
        /// Reading any less takes about as long as reading this much.
        std::int64_t grainBytes = 0;
    };

    Derived(DType dtype, Shape shape, Tensors inputs, const Effort &own);
    ~Derived() override;

    bool hasData() const final { return m_hasData; }
    std::int64_t efficientReadCount() const final;

    /// The same values with the axes in this order, where they can be made from permuted inputs; else null.
    /// `order` is valid, and moves some axis.
    virtual TensorPtr withAxesIn(const std::vector<std::size_t> &order) const;

protected:
    const Tensors &inputs() const { return m_inputs; }
    const TensorPtr &input() const { return m_inputs.front(); }
    std::int64_t grainBytes() const { return m_grainBytes; }

    /// For constructors. Asks to be read `count` elements at a time.
    void wantLargeReads(std::int64_t count);
    /// For constructors. Takes on that wish of an input, which gives `given` of every `every` elements, and
    /// is read into a buffer of `bufferBytes` for each. If not, the input is to be read in pieces.
    bool passLargeReads(const Tensor &input, std::int64_t bufferBytes, std::int64_t given = 1,
                        std::int64_t every = 1);
    /// For constructors. The work, in bytes, of making every element once and in the best order.
    void setPassWork(double bytes);
    /// How many times the work of that order is worth a spill.
    double tolerableWaste() const;

    /// The work of reading a range, as far as it is known beforehand.
    virtual double workOf(std::int64_t first, std::int64_t count) const;
    void addWork(double bytes) const;

    /// As readElements().
    virtual void evaluate(std::int64_t first, std::int64_t count, std::byte *out,
                          const Context &context) const = 0;
    /// Adds all elements to the spill, in parts that are cheap to make, and gives the tensor that they form.
    virtual TensorPtr layOut(Spill &spill) const;

private:
    struct Spills;

    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const final;
    bool isWorthSpilling(std::int64_t first, std::int64_t count) const;
    std::shared_ptr<Spill> spillFor(const Context &context, bool makesOne) const;
    void fill(Spill &spill, const Context &context) const;
    void prepareInputs(const Context &context) const;

    Tensors m_inputs;
    /// These three include the inputs'.
    float m_cost = 0;
    std::int32_t m_heldBytes = 0;
    std::int32_t m_grainBytes = 0;
    /// What a large read holds for each element.
    float m_largeBufferBytes = 0;
    std::int64_t m_largeCount = 0;
    double m_passWork = 0;
    bool m_hasData = true;
    bool m_handsOn;
    bool m_cutsChain = false;

    mutable std::atomic<double> m_work = 0;
    mutable std::atomic<double> m_delivered = 0;
    /// Made on first need.
    mutable std::atomic<Spills *> m_spills = nullptr;
};

/// The most elements that one read of a transposition may cover, so that all threads fit the memory budget.
std::int64_t largestReadCount();
/// From now on, a part of that budget is LibTorch's, which takes half of it merely by being loaded.
void leaveRoomForLibTorch();

} // namespace tensorgraft
