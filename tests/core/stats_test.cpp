#include "core/stats/element_text.h"
#include "core/stats/filter_bank.h"
#include "core/stats/histogram.h"
#include "core/stats/picture.h"
#include "core/stats/plane.h"
#include "core/stats/position_table.h"
#include "core/stats/statistics.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"
#include "tests/support/check.h"
#include "tests/support/tensors.h"

#include <cmath>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

using Floats = std::vector<float>;

constexpr float notANumber = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();

/// "prefix+rows x columns".
std::string gridOf(const Shape &shape, const Shape &grid = {}, std::optional<std::int64_t> prefix = {})
{
    const auto table = asPositionTable(shapeOnlyTensor(DType::Float32, shape, "none"), grid, prefix);
    return table ? std::to_string(table->prefix) + "+" + std::to_string(table->rows) + "x" +
                       std::to_string(table->columns)
                 : "none";
}

} // namespace

class StatsTest : public QObject {
    Q_OBJECT

private slots:
    void statisticsLeaveOutWhatIsNotFinite()
    {
        const Statistics statistics =
            statisticsOf(*floats({7}, {notANumber, 0, -infinity, -2, 8, 2, infinity}));
        QCOMPARE((Shape{statistics.finite, statistics.zeros, statistics.nans, statistics.infinities}),
                 (Shape{4, 1, 1, 2}));
        QCOMPARE(statistics.min, -2.0);
        QCOMPARE(statistics.max, 8.0);
        QCOMPARE(static_cast<double>(statistics.mean), 2.0);
        QCOMPARE(statistics.deviation(), std::sqrt(14.0));
    }

    void aLargeMeanDoesNotDrownTheDeviation()
    {
        const std::array pair = {1e12 - 1, 1e12 + 1};
        const TensorPtr tensor = broadcast(tensorInMemory(DType::Float64, {2}, pair.data()), {2'200'001, 2});
        const auto all = statisticsOf({tensor, nullptr, shapeOnlyTensor(DType::Float32, {2}, "none")});
        QCOMPARE(all[0]->count(), 4'400'002);
        QCOMPARE(all[0]->deviation(), 1.0);
        QVERIFY(!all[1] && !all[2]);
    }

    void histogramsIncludeBothEnds()
    {
        const TensorPtr tensor = floats({8}, {-1, 0, 0.9F, 1, 4, 5, notANumber, infinity});
        QCOMPARE(histogramOf(*tensor, 0, 4, 4), (Shape{2, 1, 0, 1}));
        QCOMPARE(histogramOf(*tensor, -1.5e308, 1.5e308, 3), (Shape{0, 6, 0}));
    }

    void picturesKeepPeaks()
    {
        const TensorPtr matrix = noise({53, 71}, 1);
        const Floats values = valuesOf(matrix);
        const Region region{5, 9, 41, 60};
        const Picture picture = pictureOf(matrix, region, 7, 13);
        Floats expected(7 * 13);
        for (std::int64_t row = 0; row < region.rows; ++row) {
            for (std::int64_t column = 0; column < region.columns; ++column) {
                float &cell = expected[row * 7 / region.rows * 13 + column * 13 / region.columns];
                const float value = values[(row + 5) * 71 + column + 9];
                cell = std::abs(value) > std::abs(cell) ? value : cell;
            }
        }
        QCOMPARE(picture.cells, expected);
        QCOMPARE(pictureOf(matrix, {0, 0, 53, 71}, 99, 99).cells, values);
        QCOMPARE(picture.transposed().cellOver(68, 5), picture.cellOver(5, 68));
        QVERIFY(!picture.cellOver(4, 9));
    }

    void oneNanInMillionsShows()
    {
        const TensorPtr ones = constantTensor(DType::Float32, {4'500'000}, 1);
        const TensorPtr matrix = reshaped(
            concatenated({ones, floats({3}, {infinity, notANumber, -9}), sliced(ones, 0, 0, 499'997)}, 0),
            {5000, 1000});
        const Picture picture = pictureOf(matrix, {0, 0, 5000, 1000}, 10, 500);
        QVERIFY(std::isnan(picture.at(9, 0)));
        QCOMPARE(picture.at(9, 1), -9.0F);
        QCOMPARE(std::ranges::count(picture.cells, 1.0F), 4998);
        QCOMPARE(rangeOf(picture, 0.01)->low, -9.0);
    }

    void rangesCanLeaveOutOutliers()
    {
        const ValueRange range = *rangeOf(pictureOf(counting({1, 100}), {0, 0, 1, 100}, 1, 100), 0.1);
        QCOMPARE(range.low, 10.0);
        QCOMPARE(range.high, 89.0);
    }

    void planesSliceAnyAxes()
    {
        const TensorPtr tensor = counting({2, 3, 2});
        QCOMPARE(valuesOf(Plane{2, 0, {0, 1, 0}}.of(tensor)), (Floats{2, 8, 3, 9}));
        QCOMPARE(Plane::defaultFor({8, 4, 1, 1}), (Plane{0, 1, {0, 0, 0, 0}}));
        QCOMPARE(Plane::defaultFor({}).of(counting({}))->shape(), (Shape{1, 1}));
        QCOMPARE((Plane{1, 2, {7, 0, 0}}.fittedTo({2, 3, 2}).index), (Shape{1, 0, 0}));
        QCOMPARE(asMatrix(counting({1, 4, 2, 3}))->shape(), (Shape{4, 6}));
        QCOMPARE(indexAt(9, {2, 3, 2}), (Shape{1, 1, 1}));
    }

    void gridsComeFromHintsOrShapes()
    {
        QCOMPARE(gridOf({1, 197, 768}), "1+14x14");
        QCOMPARE(gridOf({198, 1, 768}), "2+14x14");
        QCOMPARE(gridOf({1, 201, 8}, {10, 20}), "1+10x20");
        QCOMPARE(gridOf({1, 201, 8}, {-1, 25}), "1+8x25");
        QCOMPARE(gridOf({1, 393, 8}, {2, 14, 14}, 1), "1+28x14");
        QCOMPARE(gridOf({1, 197, 8}, {24, 24}, 1), "1+14x14");
        QCOMPARE(gridOf({512, 8}), "0+1x512");
        QCOMPARE(gridOf({4, 8}, {}, 9), "0+1x4");
        QCOMPARE(gridOf({1, 7, 7, 96}), "0+7x7");
        QCOMPARE(gridOf({1, 96, 7, 7}), "0+7x7");
        QCOMPARE(gridOf({768}), "none");
    }

    void theMosaicHoldsCosines()
    {
        const PositionTable table = *asPositionTable(floats({5, 2}, {9, 9, 2, 0, 0, 5, -1, 0, 3, 4}));
        const CosineMosaic mosaic = cosineMosaic(table, 7);
        const Floats expected = {1, 0, 0, 1, -1, 0.6F, 0, 0.8F, -1, 0, 0.6F, 0.8F, 1, -0.6F, -0.6F, 1};
        QVERIFY(std::ranges::equal(valuesOf(mosaic.sheet), expected,
                                   [](float a, float b) { return std::abs(a - b) < 1e-6F; }));
        QCOMPARE(cosineMosaic(*asPositionTable(noise({64 * 64, 2}, 1)), 99).sheet->shape(),
                 (Shape{768, 768}));
        QCOMPARE(cosineMosaic(*asPositionTable(noise({48, 2}, 1), {48}), 7).sheet->shape(), (Shape{48, 48}));
    }

    void principalColoursFollowTheStrongestDirections()
    {
        // Columns vary most, then rows, in directions that are not axes; nothing else varies.
        Floats values;
        for (const float row : {-1, 0, 1}) {
            for (const float column : {-1, 0, 1})
                values.insert(values.end(), {3 * column + row + 7, 3 * column - row, 5});
        }
        const PositionTable table = *asPositionTable(floats({9, 3}, values));
        const PrincipalColours colours(table);
        const auto places = colours.project(table);
        for (int token = 0; token < 9; ++token) {
            QVERIFY(std::abs(std::abs(places[token][0]) - std::abs(token % 3 - 1)) < 1e-2);
            QVERIFY(std::abs(std::abs(places[token][1]) - std::abs(token / 3 - 1)) < 1e-2);
            QCOMPARE(places[token][2], 0.0F);
        }
        QVERIFY(std::abs(colours.explained() - 1) < 1e-4);
    }

    void kernelsOfBothLayoutsGiveTheSameSheet()
    {
        const TensorPtr kernel = counting({4, 3, 2, 2});
        const Floats expected = {4, 5, 16, 17, 6, 7, 18, 19, 28, 29, 40, 41, 30, 31, 42, 43};
        QCOMPARE(valuesOf(asFilterBank(kernel)->sheet(0, 4, 2, 1)), expected);
        QCOMPARE(valuesOf(asFilterBank(permuted(kernel, {2, 3, 1, 0}))->sheet(0, 4, 2, 1)), expected);
        QCOMPARE(asFilterBank(counting({2, 4, 4, 3, 16}))->kernel->shape(), (Shape{16, 3, 2, 4, 4}));
        QCOMPARE(asFilterBank(counting({32, 3, 3, 4, 4}))->filters(), 32);
        QCOMPARE(asFilterBank(counting({3, 3, 8, 8}))->filters(), 8);
        QVERIFY(!asFilterBank(counting({8, 4, 1, 1})));
    }

    void elementsReadAndParseExactly()
    {
        using Texts = std::vector<std::string>;
        const TensorPtr some = floats({4}, {0.1F, 256, notANumber, -infinity});
        QCOMPARE(elementTexts(some), (Texts{"0.1", "256", "NaN", "-Inf"}));
        QCOMPARE(elementTexts(cast(some, DType::BFloat16)), (Texts{"0.1", "256", "NaN", "-Inf"}));
        const std::int64_t large = -(std::int64_t{1} << 60) - 1;
        QCOMPARE(elementTexts(tensorInMemory(DType::Int64, {}, &large)), Texts{"-1152921504606846977"});
        QCOMPARE(parseElement(" -1152921504606846977", DType::Int64).asInteger(), large);
        QVERIFY(std::isnan(parseElement("NaN", DType::Float16).asNumber()));
        QCOMPARE(errorOf([] { parseElement("1,5", DType::Float32); }), "'1,5' is not a number");
        QCOMPARE(errorOf([] { parseElement("1e6", DType::Float16); }), "float16 cannot hold 1e6");
        QCOMPARE(errorOf([] { parseElement("256", DType::UInt8); }), "uint8 cannot hold 256");
        QCOMPARE(errorOf([] { parseElement("2", DType::Bool); }), "bool cannot hold 2");
        QCOMPARE(errorOf([] { parseElement("0.5", DType::Int32); }), "int32 cannot hold 0.5");
    }
};

QTEST_APPLESS_MAIN(StatsTest)
#include "stats_test.moc"
