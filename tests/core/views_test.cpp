#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"
#include "tests/support/check.h"
#include "tests/support/tensors.h"

#include <random>

using namespace tensorgraft;
using namespace tensorgraft::testing;

class ViewsTest : public QObject {
    Q_OBJECT

    std::mt19937 m_random{7};

    std::int64_t upTo(std::int64_t most)
    {
        return std::uniform_int_distribution<std::int64_t>(0, most)(m_random);
    }

    /// The engine reads ranges that start and end anywhere.
    bool anyRangeAgrees(const TensorPtr &tensor, const std::vector<float> &expected)
    {
        const std::int64_t first = upTo(tensor->count());
        const std::int64_t count = upTo(tensor->count() - first);
        return valuesOf(tensor) == expected &&
               readFloats(*tensor, first, count) ==
                   std::vector(expected.begin() + first, expected.begin() + first + count);
    }

    /// A permutation, a slice, a reshape or a repetition of a tensor of rank three.
    std::function<TensorPtr(const TensorPtr &)> anyView(Shape shape)
    {
        const auto axis = static_cast<std::size_t>(upTo(2));
        const std::int64_t start = upTo(shape[axis] - 1);
        const std::int64_t step = 1 + upTo(2);
        const std::int64_t length = 1 + upTo((shape[axis] - 1 - start) / step);
        std::vector<std::size_t> order = {0, 1, 2};
        std::ranges::shuffle(order, m_random);
        if (const std::int64_t factor = 2 + upTo(1); shape[order[0]] % factor == 0) {
            shape[order[0]] /= factor;
            shape[order[1]] *= factor;
        }
        return [=, kind = upTo(5)](const TensorPtr &tensor) {
            return kind < 2    ? permuted(tensor, order)
                   : kind < 4  ? reshaped(tensor, shape)
                   : kind == 4 ? sliced(tensor, axis, start, length, step)
                               : repeated(tensor, axis, 2, step == 1);
        };
    }

private slots:
    void stridedViewsFollowTheirDefinition()
    {
        const TensorPtr base = counting({1 << 21});
        for (int round = 0; round < 1500; ++round) {
            Shape shape(upTo(4));
            Strides strides;
            for (std::int64_t &size : shape) {
                size = upTo(shape.size() > 2 ? 7 : 90);
                strides.push_back(upTo(std::array{1, 9, 9000}[upTo(2)]));
            }
            const std::int64_t offset = upTo(50);
            const Strides dense = rowMajorStrides(shape);
            std::vector<float> expected;
            for (std::int64_t i = 0; i < elementCount(shape); ++i) {
                std::int64_t position = offset;
                for (std::size_t axis = 0; axis < shape.size(); ++axis)
                    position += i / dense[axis] % shape[axis] * strides[axis];
                expected.push_back(static_cast<float>(position));
            }
            QVERIFY2(anyRangeAgrees(strided(base, offset, shape, strides), expected),
                     (formatShape(shape) + formatShape(strides)).c_str());
        }
    }

    void viewsOfViewsEqualViewsOfTheirValues()
    {
        for (int round = 0; round < 3000; ++round) {
            TensorPtr view = counting({2 + 2 * upTo(2), 3 + 3 * upTo(1), 1 + upTo(7)});
            for (int depth = 0; depth < 5; ++depth) {
                const auto step = anyView(view->shape());
                const std::vector<float> expected = valuesOf(step(floats(view->shape(), valuesOf(view))));
                view = step(view);
                QVERIFY2(anyRangeAgrees(view, expected), std::to_string(round).c_str());
            }
        }
    }

    void aSliceOfATranspositionReadsWholeRuns()
    {
        const TensorPtr part = sliced(permuted(counting({96, 2048}), {1, 0}), 1, 32, 32);
        // 4 KiB of each of the 32 rows of the base.
        QCOMPARE(part->efficientReadCount(), 1024 * 32);
        QCOMPARE(cast(part, DType::BFloat16)->efficientReadCount(), 1024 * 32);
        QCOMPARE(concatenated({part, part}, 1)->efficientReadCount(), 1024 * 64);
        QCOMPARE(permuted(part, {1, 0})->efficientReadCount(), 0);
    }

    void transposesEveryElementSize()
    {
        for (const DType dtype : {DType::UInt8, DType::Int16, DType::Float32, DType::Float64}) {
            for (const Shape &shape : {Shape{1031, 517}, Shape{64, 2048}, Shape{3, 70000}}) {
                std::vector<float> values(elementCount(shape));
                std::vector<float> expected(values.size());
                for (std::int64_t i = 0; i < std::ssize(values); ++i)
                    expected[i % shape[1] * shape[0] + i / shape[1]] = values[i] =
                        static_cast<float>(i % 251);
                QVERIFY(anyRangeAgrees(permuted(cast(floats(shape, values), dtype), {1, 0}), expected));
            }
        }
    }

    void joiningSlicesRestoresTheWhole()
    {
        for (int round = 0; round < 300; ++round) {
            const TensorPtr whole = counting({1 + upTo(4), 1 + upTo(4), 1 + upTo(4)});
            const auto axis = static_cast<std::size_t>(upTo(2));
            const std::int64_t size = whole->shape()[axis];
            const std::int64_t cut = upTo(size);
            const Tensors parts = {sliced(whole, axis, 0, cut), sliced(whole, axis, cut, size - cut)};
            QVERIFY(anyRangeAgrees(concatenated(parts, axis), valuesOf(whole)));
        }
    }

    void selectsAndRepeats()
    {
        QVERIFY(anyRangeAgrees(selected(counting({2, 3}), 1, {2, 0, 0, 1}), {2, 0, 0, 1, 5, 3, 3, 4}));
        QVERIFY(anyRangeAgrees(selected(counting({3, 500}), 0, {2}), valuesOf(counting({500}, 1000))));
        QVERIFY(anyRangeAgrees(repeated(counting({2}), 0, 2), {0, 1, 0, 1}));
        QVERIFY(anyRangeAgrees(repeated(counting({2}), 0, 2, true), {0, 0, 1, 1}));
    }

    void refusesViewsThatLeaveTheirBase()
    {
        const TensorPtr base = counting({6});
        VERIFY_CONTAINS(errorOf([&] { strided(base, 1, {2, 3}, {3, 1}); }), "only 6");
        VERIFY_CONTAINS(errorOf([&] { strided(base, 0, {3}, {INT64_MAX}); }), "too large");
        VERIFY_CONTAINS(errorOf([&] { strided(base, 5, {2}, {-1}); }), "negative");
        VERIFY_CONTAINS(errorOf([&] { reshaped(base, {1LL << 40, 1LL << 40, 0}); }), "impossibly large");
        VERIFY_CONTAINS(errorOf([&] { sliced(shapeOnlyTensor(DType::Float6E2M3FN, {8}, ""), 0, 1, 2); }),
                        "copied whole");
    }
};

QTEST_APPLESS_MAIN(ViewsTest)
#include "views_test.moc"
